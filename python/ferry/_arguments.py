"""From whatever a caller passes to a buffer, copying only what is in the wrong place."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt

from ferry import _native, _packing, _types
from ferry._array import Array, ArraySpec, copy_to
from ferry._device import DLPACK_CPU, Device

_DLPACK_CPU_MEMORY = (DLPACK_CPU, 3, 11)  # Plain, and pinned by CUDA or ROCm.


def _export(value: Any, **options: Any) -> object:
    """Asks for DLPack 1, and falls back for an older producer, which rejects `max_version`."""
    try:
        return value.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        return value.__dlpack__(**options)


class View:
    """Another library's dense, row-major array, which this keeps alive."""

    __slots__ = ("_owner", "address", "dtype", "immutable", "on_gpu", "shape")

    def __init__(self, value: Any, device: Device, immutable: Any = None) -> None:
        self.immutable = immutable  # The `jax.Array` that this shows. Copies of it can be reused.
        self.on_gpu = False
        is_dlpack = not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")
        if is_dlpack and immutable is not None:
            # JAX exports no 4-bit array, and none of a plugin's.
            is_dlpack = value.dtype not in _types.PACKED and value.device.platform != "ferry"
        if not is_dlpack or not self._take_dlpack(value, device):
            array = np.asarray(np.from_dlpack(value) if is_dlpack else value, order="C")
            self._owner: object = array
            self.shape: tuple[int, ...] = array.shape
            self.dtype: np.dtype[Any] = array.dtype
            self.address = _native.array_address(array)

    @property
    def array(self) -> npt.NDArray[Any]:
        """Of a view that did not come by DLPack."""
        return np.asarray(self._owner)

    def to_numpy(self, device: Device) -> npt.NDArray[Any]:
        spec = ArraySpec(self.shape, self.dtype, "device")
        return np.asarray(Array(to_buffer(self, spec, device, borrow=True), spec, device))

    def _take_dlpack(self, value: Any, device: Device) -> bool:
        """False if the CPU has to rearrange it."""
        place = value.__dlpack_device__()
        self.on_gpu = place[0] not in _DLPACK_CPU_MEMORY
        if not self.on_gpu:
            self._owner = _export(value)
        elif tuple(place) == device._dlpack:
            self._owner = _export(value, stream=device._stream)
            _native.synchronize(device._handle)
        else:
            raise ValueError(f"found an array on DLPack device {place}, expected one on {device}")
        self.address, dtype, self.shape, is_row_major = _native.inspect_dlpack(self._owner)
        if dtype not in _types.FROM_DLPACK:
            raise TypeError(f"Ferry has no element type for DLPack's {dtype}")
        if self.on_gpu and not is_row_major:
            raise ValueError("an array on the GPU must be contiguous and row-major")
        self.dtype = _types.FROM_DLPACK[dtype]
        return is_row_major


def as_source(value: Any, device: Device) -> Array | View:
    if isinstance(value, Array) and value.device is device:
        return value
    if isinstance(value, Array):
        return View(np.asarray(value), device)
    is_jax = "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array)
    return View(value, device, value if is_jax else None)


def needs_copy(view: View, spec: ArraySpec, device: Device) -> bool:
    if view.dtype in _types.PACKED or spec.memory_kind == "disk":
        return True
    return spec.memory_kind != "device" if view.on_gpu else device.is_gpu


def bytes_on_device(source: Array | View) -> int:
    is_there = source.memory_kind == "device" if isinstance(source, Array) else source.on_gpu
    return _types.buffer_bytes(source.shape, source.dtype) if is_there else 0


def to_buffer(
    source: Array | View,
    spec: ArraySpec,
    device: Device,
    *,
    borrow: bool,
    spill_directory: bytes = b"",
) -> "_native.BufferHandle":
    """`source` has the spec's shape and type. With `borrow`, it must outlive the result."""
    kind = spec.memory_kind
    if isinstance(source, Array):
        handle, found = source._memory
        return handle if found.memory_kind == kind else source._copy_to(kind, spill_directory)
    if source.on_gpu or (kind == "disk" and source.dtype not in _types.PACKED):
        there = replace(spec, memory_kind="device" if source.on_gpu else "pinned_host")
        view = _native.make_buffer(device._handle, there.native, source.address, True)
        return view if borrow and kind == "device" else copy_to(view, kind, spill_directory)
    if kind == "disk":
        on_host = to_buffer(source, replace(spec, memory_kind="pinned_host"), device, borrow=False)
        return copy_to(on_host, kind, spill_directory)
    if source.dtype in _types.PACKED:
        packed = _packing.pack(source.array)
        return _native.make_buffer(
            device._handle, spec.native, _native.array_address(packed), False
        )
    borrow = borrow and not device.is_gpu
    return _native.make_buffer(device._handle, spec.native, source.address, borrow)
