from collections import OrderedDict, namedtuple
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from rlbench.model.codes import Outputs
from rlbench.model.observations import Difference
from rlbench.model.specs import Tolerance
from rlbench.runners.callable import reference
from rlbench.worker.digest import DigestedOutputs, digest_of, flatten


@dataclass
class Batch:
    rewards: object


def digest(outputs):
    return digest_of(flatten(outputs))


def compare(old, new, tolerance=None, cap=float("inf")):
    return reference.compare(*(reference.keep(flatten(x), cap) for x in (old, new)), tolerance)


def test_structure_dtype_shape_and_bytes_all_count():
    zeros = np.zeros(4, np.float32)
    outputs = [
        *(zeros, zeros.view(np.int32), zeros.reshape(2, 2), -zeros, zeros.astype(float)),
        *([zeros], {"a": zeros}, {"b": zeros}, Batch(zeros), [[zeros]], [zeros[:2], zeros[2:]]),
        *(None, [], {}, "", b"", "\0", "1", 1, 1.0, True, 2**70, ["a", "b"], ["ab"], {1}, [1, 1.0]),
    ]
    assert len(set(map(digest, outputs))) == len(outputs)


@given(arrays.arrays(arrays.floating_dtypes(), arrays.array_shapes(min_dims=2, max_dims=3)))
def test_memory_layout_and_mapping_order_do_not(values):
    strided = np.repeat(values, 2, axis=0)[::2]
    assert digest({"a": values, "b": 1}) == digest({"b": 1, "a": np.asfortranarray(values)})
    assert digest(strided) == digest(values)


@given(st.integers(0, 11))
def test_a_mismatch_names_the_output_the_index_and_both_values(place):
    old = np.arange(12.0).reshape(3, 4)
    new = old.copy()
    new.flat[place] += 0.5
    found = compare({"a": 1, "b": Batch(old)}, {"a": 1, "b": Batch(new)})
    assert found.path == "outputs['b'].rewards"
    assert found.index == list(divmod(place, 4))
    assert (found.expected, found.actual) == (f"{place}.0", f"{place}.5")
    assert found.largest_error == 0.5


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([1.0, np.nan], [1.000001, np.nan], "close"),
        ([1.0], [1.001], "differ"),
        ([1.0], [np.nan], "differ"),
        ([10**6], [10**6 + 1], "differ"),
        ([1.0], [1.0, 1.0], "differ"),
    ],
)
def test_a_tolerance_forgives_rounding_and_nothing_else(old, new, expected):
    tolerance = Tolerance(rtol=1e-5)
    assert compare(np.array(old), np.array(new), tolerance).outputs == expected


def test_outputs_too_large_to_keep_are_never_called_close():
    old, new = np.zeros(100), np.ones(100)
    assert compare(old, new, Tolerance(atol=2), cap=10).outputs == "unverified"
    assert compare(old, new, cap=10).outputs == "differ"


def test_a_stored_reference_reads_back(tmp_path):
    outputs = {"a": np.arange(3), "b": ["text", None, 2.5]}
    reference.save(str(tmp_path / "r.npz"), reference.keep(flatten(outputs)))
    found = reference.compare(
        reference.load(tmp_path / "r.npz"), reference.keep(flatten(outputs)), None
    )
    assert found == Difference(Outputs.IDENTICAL)


class WithUnits(np.ndarray):
    __slots__ = ("unit",)


@pytest.mark.parametrize(
    "value", [object(), iter([1]), {object(): 1}, {len}, np.zeros(2).view(WithUnits)]
)
def test_a_type_that_no_digest_covers_is_named_and_never_identical(value):
    reading = DigestedOutputs({"env": value})
    assert (reading.digest, reading.uncovered.partition(" ")[0]) == (None, "outputs['env']")
    assert compare({"env": value}, {"env": value}).outputs == "unverified"
    assert compare({"env": value, "n": 1}, {"env": value, "n": 2}).outputs == "differ"


class Tagged(list):
    def __init__(self, tag):
        self.tag = tag


def noon(zone):
    return pd.Series(pd.to_datetime(["2020-01-01 12:00"], utc=True).tz_convert(zone))


LABELLED = {
    "index": lambda a, b: pd.Series([1.0, 2.0], index=[a, b]),
    "float index": lambda a, b: pd.Series([1.0], index=[1 + 1e-9 * (a < b)]),
    "name": lambda a, b: pd.Series([1.0], name=a),
    "columns": lambda a, b: pd.DataFrame([[1.0, 0.0]], columns=[a, b]),
    "levels": lambda a, b: pd.MultiIndex.from_tuples([(0, 1)], names=[a, b]),
    "categories": lambda a, b: pd.Categorical.from_codes([0], [a, b]),
    "missing": lambda a, b: pd.array([0, None] if a < b else [None, 0], dtype="Int64"),
    "time zone": lambda a, b: noon("UTC" if a < b else "Asia/Tokyo"),
    "named tuple": lambda a, b: namedtuple("End", [a, b])(True, False),
    "records": lambda a, b: np.zeros(1, [(a, float), (b, float)]),
    "mask": lambda a, b: np.ma.array([0.0, 0.0], mask=[a < b, False]),
    "order": lambda a, b: OrderedDict([(a, 0), (b, 0)]),
    "enum": lambda a, b: IntEnum("Move", [a, b])(1),
    "attribute": lambda a, b: Tagged(a),
}


@pytest.mark.parametrize("tolerance", [None, Tolerance(atol=1)])
@pytest.mark.parametrize("kind", LABELLED)
def test_the_same_numbers_under_other_labels_differ(kind, tolerance):
    old, again, new = (LABELLED[kind](*labels) for labels in ("ab", "ab", "ba"))
    assert (
        DigestedOutputs(old).digest == DigestedOutputs(again).digest != DigestedOutputs(new).digest
    )
    assert compare(old, new, tolerance).outputs == "differ"


def test_a_tolerance_still_applies_to_a_tables_numbers():
    old, new = (pd.DataFrame({"reward": [value]}) for value in (1.0, 1.000001))
    assert compare(old, new, Tolerance(rtol=1e-5)).outputs == "close"


def test_tensors_typed_keys_and_bfloat16():
    import jax
    import torch

    ones = np.ones(3, np.float32)
    assert digest(torch.ones(3, requires_grad=True)) == digest(ones) == digest(jax.numpy.ones(3))
    halves = torch.ones(3, dtype=torch.bfloat16), jax.numpy.ones(3, jax.numpy.bfloat16)
    assert digest(halves[0]) == digest(halves[1]) != digest(ones)
    assert digest(jax.random.key(0)) == digest(jax.random.key(0)) != digest(jax.random.key(1))
