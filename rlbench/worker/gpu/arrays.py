"""Copies of any library's arrays, through DLPack or `__cuda_array_interface__`."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlbench.worker.gpu.driver import cuda_driver

_ON_THE_HOST, _ON_A_GPU = (1, 3), (2, 13)  # DLPack's CPU and pinned; CUDA and managed
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}  # NumPy's, by DLPack's code
_BFLOAT = 4


class _DLTensor(ctypes.Structure):
    _fields_ = (
        *(("data", c_void_p), ("device_type", c_int32), ("device_id", c_int32), ("ndim", c_int32)),
        *(("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)),
        *(("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("byte_offset", c_uint64)),
    )


_tensor_in = ctypes.PYFUNCTYPE(POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def exported(array: Any) -> tuple[str, NDArray[Any]] | None:
    """Its dtype's name and its values. None if it offers neither, or what we cannot read."""
    try:
        if interface := _cuda_interface(array):
            return _from_interface(interface)
        if hasattr(type(array), "__dlpack__"):
            return _from_dlpack(array)
    except (BufferError, TypeError):  # how a library declines, as Arrow does for missing values
        pass
    return None


def _cuda_interface(array: Any) -> Any:
    """An object that makes up any attribute that it is asked for has none."""
    name = "__cuda_array_interface__"
    is_declared = hasattr(type(array), name) or name in getattr(array, "__dict__", ())
    return getattr(array, name, None) if is_declared else None


def _from_interface(interface: Any) -> tuple[str, NDArray[Any]] | None:
    dtype = np.dtype(interface["typestr"])
    if interface.get("mask") is not None or dtype.kind not in "biufcmM":
        return None
    values = _from_gpu(interface["data"][0], interface["shape"], dtype, interface.get("strides"))
    return None if values is None else (dtype.name, values)


def _from_dlpack(array: Any) -> tuple[str, NDArray[Any]] | None:
    place = array.__dlpack_device__()[0]
    if place in _ON_THE_HOST:
        values = np.from_dlpack(array)
        return values.dtype.name, values
    if place not in _ON_A_GPU:
        return None
    capsule = array.__dlpack__()  # NumPy cannot open one from a GPU. It keeps the memory alive.
    tensor = _tensor_in(capsule, b"dltensor").contents
    kind, size = "u" if tensor.code == _BFLOAT else _KINDS.get(tensor.code), tensor.bits // 8
    if kind is None or tensor.lanes != 1 or tensor.bits % 8:
        return None
    strides = [size * step for step in tensor.strides[: tensor.ndim]] if tensor.strides else None
    address, shape = (tensor.data or 0) + tensor.byte_offset, tensor.shape[: tensor.ndim]
    found = _from_gpu(address, shape, np.dtype(f"{kind}{size}"), strides)
    if found is not None and tensor.code == _BFLOAT:  # the upper half of a float32
        return "bfloat16", np.asarray(found.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return None if found is None else (found.dtype.name, found)


def _from_gpu(
    address: int, shape: Sequence[int], dtype: np.dtype[Any], strides: Sequence[int] | None
) -> NDArray[Any] | None:
    if not math.prod(shape):
        return np.zeros(shape, dtype)
    if not (driver := cuda_driver()):
        return None
    strides = strides or [dtype.itemsize * math.prod(shape[i + 1 :]) for i in range(len(shape))]
    reaches = [step * (size - 1) for step, size in zip(strides, shape, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)  # a reversed view starts at its end
    copy = driver.read(address - before, sum(map(abs, reaches)) + dtype.itemsize)
    return np.ndarray(shape, dtype, copy, before, strides)
