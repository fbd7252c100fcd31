"""All that can be seen of the values of NumPy, torch, JAX, pandas and other array libraries.

`np.asarray` is not enough: it drops labels, masks and units. So a type that is not named here, and
exports no array, is not guessed at. Only libraries that the workload imported are consulted.
"""

from __future__ import annotations

import array
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlbench.worker.gpu.arrays import exported


class Composite(NamedTuple):
    """A value that is made of others, each with what it adds to the path."""

    kind: str
    contents: list[tuple[str, Any]]


class Labels(NamedTuple):
    """Values that name things, so that a near miss is a miss."""

    values: Any


Opened = Composite | tuple[str, NDArray[Any]]

_NUMPY_ARRAYS = (np.ndarray, np.matrix, np.memmap, np.recarray)
_LOW_PRECISION = ("bfloat", "float8")  # exact in float32, which .npz can store


def library_value(node: Any) -> Opened | None:
    """None if it is of no type that is known here."""
    torch, jax, pandas = map(sys.modules.get, ("torch", "jax", "pandas"))
    if type(node) in _NUMPY_ARRAYS or isinstance(node, np.generic | memoryview | array.array):
        return _array(np.asarray(node))
    if isinstance(node, np.ndarray) and type(node).__module__.startswith("numpy.ma"):
        masked: Any = node
        data, mask = masked.filled(np.zeros((), masked.dtype)), np.ma.getmaskarray(masked)
        return Composite("masked array", [(".data", data), (".mask", mask)])
    if torch and type(node) in (torch.Tensor, torch.nn.Parameter):
        return _tensor(node, torch)
    if jax and isinstance(node, jax.Array):
        if jax.dtypes.issubdtype(node.dtype, jax.dtypes.prng_key):
            return str(node.dtype), np.asarray(jax.random.key_data(node))
        return _array(np.asarray(node))
    if pandas and type(node).__module__.partition(".")[0] == "pandas":
        return _pandas_value(node, pandas)
    # Their subclasses inherit DLPack, which leaves out whatever the subclass adds.
    return (
        None
        if isinstance(node, (np.ndarray, torch.Tensor) if torch else np.ndarray)
        else exported(node)
    )


def _array(values: NDArray[Any]) -> Opened:
    dtype = values.dtype
    if dtype.names:  # padding between fields holds arbitrary bytes
        return Composite("records", [(f"[{name!r}]", values[name]) for name in dtype.names])
    if dtype.hasobject:
        return Composite(f"objects {values.shape}", [("", values.tolist())])
    if dtype.name.startswith(_LOW_PRECISION):
        return dtype.name, values.astype(np.float32)
    if dtype.char in "gG":  # a long double has padding too
        high = values.astype(np.float64 if dtype.char == "g" else np.complex128)
        return Composite(
            dtype.name, [("", high), (" (remainder)", (values - high).astype(high.dtype))]
        )
    return dtype.name, values if dtype.isnative else values.astype(dtype.newbyteorder("="))


def _tensor(tensor: Any, torch: Any) -> Opened | None:
    if tensor.is_meta:
        return None
    if tensor.is_nested:
        return Composite("nested tensor", [("", list(tensor.unbind()))])
    if tensor.is_quantized:
        return Composite(str(tensor.dtype), [("", tensor.dequantize())])
    if any(names := getattr(tensor, "names", ())):
        return Composite(f"tensor with dimensions {names}", [("", tensor.rename(None))])
    kind = str(tensor.dtype).removeprefix("torch.")
    dense = tensor.detach().cpu().to_dense().resolve_conj().resolve_neg()
    values = (dense.float() if kind.startswith(_LOW_PRECISION) else dense).numpy()
    return kind if tensor.layout == torch.strided else f"sparse {kind}", values


def _pandas_value(node: Any, pandas: Any) -> Opened | None:
    if isinstance(node, pandas.DataFrame):
        columns = [(f"[{name!r}]", column.array) for name, column in node.items()]
        labels = [(".columns", Labels(node.columns)), (".index", Labels(node.index))]
        return Composite("DataFrame", [*labels, (".attrs", node.attrs), *columns])
    if isinstance(node, pandas.Series):
        labels = [(".name", Labels(node.name)), (".index", Labels(node.index))]
        return Composite("Series", [*labels, (".attrs", node.attrs), ("", node.array)])
    if isinstance(node, pandas.Index):
        levels = [node.get_level_values(level).array for level in range(node.nlevels)]
        return Composite(
            "Index", [(".names", list(node.names)), *(("", level) for level in levels)]
        )
    if isinstance(node, pandas.Categorical):
        kind = "ordered categories" if node.ordered else "categories"
        return Composite(kind, [(".categories", Labels(node.categories)), (".codes", node.codes)])
    if type(node).__name__ in ("NumpyExtensionArray", "PandasArray"):
        return _array(np.asarray(node))
    if isinstance(node, pandas.api.extensions.ExtensionArray):
        missing = np.asarray(node.isna())
        present = np.asarray(node[~missing])
        return Composite(str(node.dtype), [(".isna()", missing), ("", present)])
    if node is pandas.NA or isinstance(node, pandas.Period | pandas.Interval):
        return Composite(repr(node), [])
    return None
