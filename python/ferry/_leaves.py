"""The leaves of a call of `ferry.jit`, as JAX would see them. JAX is imported on first use."""

import functools
import sys
from typing import Any

import numpy as np

from ferry._arguments import View, as_source
from ferry._array import Array, MemoryKind
from ferry._device import Device

OUTER_REF = "ferry.jit cannot use a jax.Ref that was made outside the function"
_PYTHON_NUMBERS = (bool, int, float, complex)

# Shape, type, memory kind, and whether the type is weak. A plain tuple is the fastest to make.
Leaf = tuple[tuple[int, ...], Any, MemoryKind, bool]
Source = Array | View


@functools.cache
def _narrowed(dtype: Any, x64: bool) -> Any:
    """What JAX makes of a type. Its answer depends on `x64`."""
    import jax

    return jax.dtypes.canonicalize_dtype(dtype)


def take_array(value: Any, device: Device, x64: bool) -> tuple[Source, Leaf]:
    """An argument's memory, with the type that JAX would give it."""
    is_weak = False
    if isinstance(value, Array):
        spec, is_weak = value.spec, value._is_weak
        if value.device is device and _narrowed(spec.dtype, x64) == spec.dtype:
            return value, (spec.shape, spec.dtype, value._stated_kind, is_weak)
    elif type(value) in _PYTHON_NUMBERS:
        is_weak = type(value) is not bool
        value = np.asarray(value, _narrowed(np.dtype(type(value)), x64))
    elif type(value) is not np.ndarray and isinstance(value, sys.modules["jax"].Array):
        return _take_jax_array(value, device)
    elif type(value) is not np.ndarray and isinstance(value, sys.modules["jax"].Ref):
        raise TypeError(OUTER_REF)
    elif type(value) is not np.ndarray and isinstance(value, sys.modules["jax"].ShapeDtypeStruct):
        raise TypeError(
            f"found {value}, expected an array: only lower, compile, homes and place take shapes"
        )
    source = as_source(value, device)
    dtype = _narrowed(source.dtype, x64)
    if dtype != source.dtype:
        wide = source.to_numpy(device) if isinstance(source, View) else np.asarray(source)
        source = View(wide.astype(dtype), device)
    return source, (source.shape, dtype, "device", is_weak)


def _take_jax_array(array: Any, device: Device) -> tuple[View, Leaf]:
    import jax

    from ferry import _lowering

    if isinstance(array, jax.core.Tracer):
        raise TypeError("ferry.jit cannot be called inside a JAX transformation")
    is_key = _lowering.is_key(array.dtype)
    kind = _lowering.memory_kind(array.sharding)
    data = jax.random.key_data(array) if is_key else array
    is_reachable = kind == "device" and device.is_gpu and data.device.platform == "gpu"
    view = View(data if is_reachable else np.asarray(data), device, array)
    return view, (array.shape, array.dtype, kind, not is_key and array.weak_type)


def take_array_or_shape(value: Any, device: Device, x64: bool) -> tuple[Source | None, Leaf]:
    import jax

    from ferry import _lowering

    if not isinstance(value, jax.ShapeDtypeStruct):
        return take_array(value, device, x64)
    dtype = value.dtype if _lowering.is_key(value.dtype) else _narrowed(value.dtype, x64)
    kind = "device" if value.sharding is None else _lowering.memory_kind(value.sharding)
    return None, (value.shape, dtype, kind, value.weak_type)
