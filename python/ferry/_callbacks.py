"""Python functions that a program calls, as for `jax.debug.print`. Importing this imports JAX."""

import contextlib
import contextvars
import functools
import itertools
import re
import secrets
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax._src import callback as jax_callback
from jax._src.interpreters import mlir
from jax._src.lib.mlir.dialects import hlo

from ferry import _native, _packing, _types

TARGET = "ferry_python_callback"
# A saved executable must never find another process's function under one of its names.
_PROCESS = secrets.token_hex(8)
_NAME = re.compile(rf"{_PROCESS}-\d+")

_numbers = itertools.count()
_for_ferry = contextvars.ContextVar("for_ferry", default=False)


class Lease:
    """Keeps a function registered. A lowering has one, and so has what `ferry.jit` makes of it."""


class _Function(NamedTuple):
    call: Callable[..., Any]
    # JAX's types. The runtime has only the bytes of some, and has tokens besides.
    operands: Sequence[Any]
    results: Sequence[Any]


_functions: dict[str, _Function] = {}
_leases: weakref.WeakValueDictionary[str, Lease] = weakref.WeakValueDictionary()
# Each says whether some executable still calls the function of that name. The plugin adds one,
# since its runs may outlive JAX's leases.
other_users: list[Callable[[str], bool]] = []


def leases_in(text: str) -> list[Lease]:
    return [_leases[name] for name in _NAME.findall(text)] if _functions else []


def forget_unused() -> None:
    for name in list(_functions):
        if name not in _leases and not any(uses(name) for uses in other_users):
            _functions.pop(name, None)


def _read(aval: Any, memory: memoryview) -> Any:
    if aval.dtype in _types.PACKED:
        return _packing.unpack(np.frombuffer(memory, np.uint8), aval.shape, aval.dtype)
    if aval.dtype == jax.dtypes.float0:
        return np.zeros(aval.shape, aval.dtype)
    return np.frombuffer(bytearray(memory), aval.dtype).reshape(aval.shape)


def _write(number: int, value: Any, aval: Any, memory: memoryview) -> None:
    array = np.asarray(value, order="C")
    if array.dtype != aval.dtype:
        array = array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
    for what in ("shape", "dtype"):
        if (found := getattr(array, what)) != (expected := getattr(aval, what)):
            raise TypeError(
                f"the callback's result {number} has the {what} {found}, not {expected}"
            )
    if array.dtype != jax.dtypes.float0:
        is_packed = array.dtype in _types.PACKED
        memory[:] = (_packing.pack(array) if is_packed else array.reshape(-1).view(np.uint8)).data


def _call(name: str, operands: "_native.HostArrays", results: "_native.HostArrays") -> None:
    if name not in _functions:
        raise LookupError("the executable calls a Python function of the process that compiled it")
    function = _functions[name]
    inputs, outputs = (
        [it[1] for it in side if it[0][0] != "token"] for side in (operands, results)
    )
    values = function.call(*map(_read, function.operands, inputs))
    if len(values) != len(outputs):
        raise TypeError(f"the callback gave {len(values)} results, expected {len(outputs)}")
    for number, result in enumerate(zip(values, function.results, outputs, strict=True)):
        _write(number, *result)


def _has_several_devices(axes: Any) -> bool:
    return bool(
        axes.mesh.size > 1 if hasattr(axes, "mesh") else getattr(axes, "num_devices", 1) > 1
    )


def _emit(
    context: Any,
    function: _Function,
    token: Any,
    operands: Sequence[Any],
    has_side_effect: bool,
    sharding: Any,
) -> tuple[Sequence[Any], Any, Any]:
    name = f"{_PROCESS}-{next(_numbers)}"
    _leases[name] = lease = Lease()
    _functions[name] = function
    context.module_context.add_keepalive(lease)
    tokens = [] if token is None else [token]
    types = [
        mlir.ir.RankedTensorType.get(it.shape, mlir.dtype_to_ir_type(it.dtype))
        for it in function.results
    ]
    call = hlo.CustomCallOp(
        [it.type for it in tokens] + types,
        [*tokens, *operands],
        call_target_name=mlir.ir.StringAttr.get(TARGET),
        has_side_effect=mlir.ir.BoolAttr.get(has_side_effect),
        backend_config=mlir.ir.StringAttr.get(name),
    )
    if sharding is not None and _has_several_devices(context.module_context.axis_context):
        if tokens and types and hasattr(sharding, "shardings"):  # Shardy has one for each result.
            of_token = sharding.shardings[0].replace(dim_shardings=())
            sharding = type(sharding)((of_token, *sharding.shardings))
        mlir.set_sharding(context.module_context, call, sharding)
    results = list(call.results)
    return results[len(tokens) :], results[0] if tokens else None, lease


@contextlib.contextmanager
def lowering_for_ferry() -> Iterator[None]:
    """Within this, callbacks are Ferry's whichever platform JAX lowers for."""
    install()
    forget_unused()
    earlier = _for_ferry.set(True)
    try:
        yield
    finally:
        _for_ferry.reset(earlier)


@functools.cache
def install() -> None:
    """Wraps the one function that lowers all of JAX's callbacks, as it refuses other platforms."""
    _native.register_host_function(TARGET, _call)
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
            function = _Function(callback, operand_avals, result_avals)
            return _emit(
                ctx, function, token, operands, options["has_side_effect"], options.get("sharding")
            )
        return emit_for_others(
            ctx, callback, token, operands, operand_avals, result_avals, **options
        )

    jax_callback.emit_python_callback = jax.interpreters.mlir.emit_python_callback = emit
