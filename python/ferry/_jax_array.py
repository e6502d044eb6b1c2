"""Ferry's arrays as JAX takes them. Importing this imports JAX."""

import functools
from typing import Any

import jax
import numpy as np
from jax._src import array as jax_array
from jax._src import core, dtypes
from jax._src.interpreters import mlir, pxla
from jax._src.lax import lax

from ferry._array import Array, MemoryKind

_SPECIAL_METHODS = (
    "__array_namespace__",
    "__contains__",
    "__deepcopy__",
    "__rdivmod__",
    "__setitem__",
)


@functools.cache
def _sharding(device: Any, kind: MemoryKind) -> Any:
    make = getattr(jax.sharding, "make_single_device_sharding", None)
    return (make or jax.sharding.SingleDeviceSharding)(device, memory_kind=kind)


def sharding_of(kind: MemoryKind) -> Any:
    return _sharding(jax.devices()[0], kind)


def _is_plugin_default() -> bool:
    return jax.config.jax_default_device is None and jax.default_backend() == "ferry"


class JaxArray(Array, jax.Array):
    """An `Array` that is a `jax.Array` too, since some libraries silently skip all other leaves.

    Whatever it does not have itself, it takes from a copy on JAX's default device.
    """

    device: Any = None  # Ferry's, in place of the base class's property.
    _plugin_array: Any = None
    __hash__ = object.__hash__

    @property
    def weak_type(self) -> bool:
        return self._is_weak

    @property
    def aval(self) -> Any:
        return core.ShapedArray(self.shape, self.dtype, weak_type=self._is_weak)

    @property
    def sharding(self) -> Any:
        return sharding_of(self._stated_kind)

    @property
    def committed(self) -> bool:
        return self._stated_kind != "device"

    _committed = committed

    def devices(self) -> set[Any]:
        return self.sharding.device_set

    def is_ready(self) -> bool:
        return True

    def copy_to_host_async(self) -> None:
        """There is nothing to start: a read copies when it is made."""

    def _as_library_array(self) -> Any:
        # Its type was settled when it was made, whatever JAX is set to now.
        with jax.ensure_compile_time_eval(), jax.enable_x64(True):
            if self._in_files is not None and self.ndim and self.size and _is_plugin_default():
                return self._as_plugin_array(self._in_files)
            copy = jax.device_put(np.asarray(self), self.sharding if self.committed else None)
            return lax._convert_element_type(copy, self.dtype, True) if self._is_weak else copy

    def _as_plugin_array(self, in_files: Any) -> Any:
        """Made once for all calls, so that what they move to memory stays there."""
        from ferry import _plugin

        if self._plugin_array is None or self._plugin_array.is_deleted():
            self._plugin_array = _plugin.put_in_files(in_files, self.shape, self.dtype)
        return self._plugin_array

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(jax_array.ArrayImpl, name):
            raise AttributeError(f"'ferry.Array' object has no attribute '{name}'")
        return getattr(self._as_library_array(), name)


def _forward(name: str) -> property:
    return property(lambda self: getattr(self._as_library_array(), name))


def _shard(arrays: Any, *args: Any) -> Any:
    copies = [it._as_library_array() for it in arrays]
    return pxla.shard_arg_handlers[jax_array.ArrayImpl](copies, *args)


def _register() -> None:
    # The base class has placeholders, which would hide `__getattr__`.
    for name in dir(jax.Array):
        is_inherited = name not in vars(JaxArray) and not hasattr(Array, name)
        if is_inherited and (not name.startswith("__") or name in _SPECIAL_METHODS):
            setattr(JaxArray, name, _forward(name))
    core.pytype_aval_mappings[JaxArray] = lambda it: it.aval
    pxla.shard_arg_handlers[JaxArray] = _shard
    mlir.register_constant_handler(
        JaxArray, lambda it, *args, **kwargs: mlir.ir_constant(np.asarray(it))
    )
    if hasattr(dtypes, "register_canonicalize_value_handler"):
        dtypes.register_canonicalize_value_handler(JaxArray, JaxArray._as_library_array)
    else:
        dtypes.canonicalize_value_handlers[JaxArray] = JaxArray._as_library_array


_register()
