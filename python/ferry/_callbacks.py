"""Python functions that a program calls, as for `jax.debug.print`. Importing this imports JAX."""

import contextlib
import contextvars
import functools
import itertools
import re
import secrets
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import callback as jax_callback
from jax._src.interpreters import mlir
from jax._src.lib.mlir.dialects import hlo

from ferry import _native, _packing, _types
from ferry._array import ArraySpec

_TARGET = "ferry_python_callback"
# A saved executable must never find another process's function under one of its names.
_PROCESS = secrets.token_hex(8)
_NAME = re.compile(rf"{_PROCESS}-\d+")

_numbers = itertools.count()
_for_ferry = contextvars.ContextVar("for_ferry", default=False)
_Arrays = Sequence[tuple["_native.Shape", memoryview]]


class Lease:
    """Keeps a function registered. A lowering has one, and so has what `ferry.jit` makes of it."""


_functions: dict[str, Callable[..., Any]] = {}
_leases: weakref.WeakValueDictionary[str, Lease] = weakref.WeakValueDictionary()


def leases_in(text: str) -> list[Lease]:
    return [_leases[name] for name in _NAME.findall(text)] if _functions else []


def forget_unused(is_loaded: Callable[[str], bool] | None = None) -> None:
    """A run of the plugin's may outlive all that JAX has, so it is asked too."""
    global _is_loaded
    _is_loaded = is_loaded or _is_loaded
    for name in list(_functions):
        if name not in _leases and not (_is_loaded and _is_loaded(name)):
            _functions.pop(name, None)


_is_loaded: Callable[[str], bool] | None = None


def _read(shape: "_native.Shape", memory: memoryview) -> Any:
    spec = ArraySpec.from_native(shape)
    if spec.dtype in _types.PACKED:
        return _packing.unpack(np.frombuffer(memory, np.uint8), spec.shape, spec.dtype)
    return np.frombuffer(bytearray(memory), spec.dtype).reshape(spec.shape)


def _write(number: int, value: Any, shape: "_native.Shape", memory: memoryview) -> None:
    spec = ArraySpec.from_native(shape)
    array = np.asarray(value, order="C")
    if array.dtype != spec.dtype:
        array = array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
    for what, found, expected in (("shape", array.shape, spec.shape), ("dtype", array.dtype, spec.dtype)):
        if found != expected:
            raise TypeError(f"the callback's result {number} has the {what} {found}, not {expected}")
    is_packed = spec.dtype in _types.PACKED
    memory[:] = (_packing.pack(array) if is_packed else array.reshape(-1).view(np.uint8)).data


def _call(name: str, operands: _Arrays, results: _Arrays) -> None:
    if name not in _functions:
        raise LookupError("the executable calls a Python function of the process that compiled it")
    results = [it for it in results if it[0][0] != "token"]
    values = _functions[name](*[_read(*it) for it in operands if it[0][0] != "token"])
    if len(values) != len(results):
        raise TypeError(f"the callback gave {len(values)} results, expected {len(results)}")
    for number, (value, result) in enumerate(zip(values, results, strict=True)):
        _write(number, value, *result)


def _emit(
    context: Any,
    function: Callable[..., Any],
    token: Any,
    operands: Sequence[Any],
    result_avals: Sequence[Any],
    has_side_effect: bool,
) -> tuple[Sequence[Any], Any, Any]:
    forget_unused()
    name = f"{_PROCESS}-{next(_numbers)}"
    _leases[name] = lease = Lease()
    _functions[name] = function
    context.module_context.add_keepalive(lease)
    tokens = [] if token is None else [token]
    types = [mlir.ir.RankedTensorType.get(it.shape, mlir.dtype_to_ir_type(it.dtype)) for it in result_avals]
    call = hlo.CustomCallOp(
        [it.type for it in tokens] + types,
        [*tokens, *operands],
        call_target_name=mlir.ir.StringAttr.get(_TARGET),
        has_side_effect=mlir.ir.BoolAttr.get(has_side_effect),
        backend_config=mlir.ir.StringAttr.get(name),
    )
    results = list(call.results)
    return results[len(tokens) :], results[0] if tokens else None, lease


@contextlib.contextmanager
def lowering_for_ferry() -> Iterator[None]:
    """Within this, callbacks are Ferry's whichever platform JAX lowers for."""
    install()
    earlier = _for_ferry.set(True)
    try:
        yield
    finally:
        _for_ferry.reset(earlier)


@functools.cache
def install() -> None:
    """All of JAX's callbacks go through one function, which refuses platforms that it does not know."""
    _native.register_host_function(_TARGET, _call)
    emit_for_others = jax_callback.emit_python_callback

    @functools.wraps(emit_for_others)
    def emit(
        ctx: Any,
        callback: Any,
        token: Any,
        operands: Any,
        operand_avals: Any,
        result_avals: Any,
        **options: Any,
    ) -> Any:
        if _for_ferry.get() or tuple(ctx.module_context.platforms) == ("ferry",):
            return _emit(ctx, callback, token, operands, result_avals, options["has_side_effect"])
        return emit_for_others(ctx, callback, token, operands, operand_avals, result_avals, **options)

    jax_callback.emit_python_callback = jax.interpreters.mlir.emit_python_callback = emit
