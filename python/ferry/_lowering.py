"""From a JAX function to HLO text that says all that Ferry needs. Importing this imports JAX."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax._src.interpreters import mlir

from ferry import _callbacks, _hlo_text, _platform_branches, _rules
from ferry._array import Array, MemoryKind
from ferry._jax_array import sharding_of
from ferry._leaves import OUTER_REF

_LAYOUT = re.compile(r"entry_computation_layout=\{(.*?)\}(?=,\s+[a-z_]+=|\s*\n)")
_ARRAY = re.compile(r"(\w+\[[\d,]*\])(?:\{([\d,]*)[^}]*\})?")

# JAX has plain HLO for these, but prefers its own libraries or `scan` for CUDA, or for the
# CPU, which it lowers for inside `compute_on`.
_PORTABLE_PRIMITIVES = {
    *("cumsum", "cumprod", "cummax", "cummin"),
    *("cholesky", "cholesky_update", "lu_pivots_to_permutation"),
    *("symmetric_product", "triangular_solve"),
    *("bcoo_dot_general", "bcsr_dot_general"),
    *("coo_fromdense", "coo_todense", "coo_matvec", "coo_matmat"),
    *("csr_fromdense", "csr_todense", "csr_matvec", "csr_matmat"),
}


def _lowering_parameters(platform: str) -> Any:
    """JAX has no public way to choose its rules."""
    rules = {
        primitive: entry.rule
        for primitive, entry in mlir._lowerings.items()
        if primitive.name in _PORTABLE_PRIMITIVES
    }
    rules |= _platform_branches.rules("cuda", lambda: _platform_branches.jax_platform(platform))
    return mlir.LoweringParameters(
        override_lowering_rules=tuple((_rules.lapack_rules() | rules).items())
    )


def memory_kind(sharding: Any) -> MemoryKind:
    """Of a JAX sharding, a `jax.memory.Space`, or the name of a kind."""
    if isinstance(sharding, jax.memory.Space):
        return "pinned_host" if sharding == jax.memory.Space.Host else "device"
    if isinstance(sharding, jax.sharding.Sharding):
        if sharding.num_devices > 1:
            raise ValueError(f"Ferry runs on one device, but found {sharding}")
        sharding = sharding.memory_kind or "device"
    if sharding not in ("device", "pinned_host", "unpinned_host"):
        raise ValueError(f"found {sharding!r}, expected a sharding, 'device' or 'pinned_host'")
    return "device" if sharding == "device" else "pinned_host"


def to_sharding(kind: Any) -> Any:
    return sharding_of(memory_kind(kind))


def to_abstract(shape: Any, dtype: Any, is_weak: bool, found: MemoryKind, taken: MemoryKind) -> Any:
    """Stands for an argument. As in `jax.jit`, its type says "host" only if it is there already."""
    sharding = to_sharding(taken)
    if found == taken == "pinned_host":
        # No other class of sharding passes its memory kind on to the type.
        mesh = jax.sharding.Mesh(np.array(jax.devices()[0]), ())
        sharding = jax.NamedSharding(mesh, jax.sharding.PartitionSpec(), memory_kind=taken)
    return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding, weak_type=is_weak)


def leaf_kinds(shardings: Any, tree: Any) -> list[MemoryKind | None]:
    """For each leaf of `tree`, what the prefix `shardings` says of it."""
    kinds: list[MemoryKind | None] = []

    def add(sharding: Any, subtree: Any) -> None:
        kind = None if sharding is None else memory_kind(sharding)
        kinds.extend(kind for _ in jax.tree.leaves(subtree))

    jax.tree.map(add, shardings, tree, is_leaf=lambda it: it is None)
    return kinds


def is_key(dtype: Any) -> bool:
    return bool(jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key))


def _key_implementation(key: Any) -> Any:
    """`jax.random.key_impl` for the shape of a key."""
    found = []
    jax.eval_shape(
        lambda it: found.append(jax.random.key_impl(it)), jax.ShapeDtypeStruct((), key.dtype)
    )
    return found[0]


def _as_weak(array: Array) -> Array:
    array._is_weak = True
    return array


def result_converter(result: Any) -> Callable[[Array], Any] | None:
    """For a type that HLO has no name for, what makes the result that `jax.jit` gives."""
    if result.dtype == jax.dtypes.float0:
        return lambda array: np.zeros(array.shape, jax.dtypes.float0)
    if not is_key(result.dtype):
        return _as_weak if result.weak_type else None
    impl = _key_implementation(result)

    def to_key(array: Array) -> Any:
        key = jax.random.wrap_key_data(np.asarray(array), impl=impl)
        kind = array._stated_kind
        return key if kind == "device" else jax.device_put(key, to_sharding(kind))

    return to_key


def with_host_layouts(text: str, kinds: Sequence[MemoryKind]) -> str:
    """Gives S(5) to the parameters and results in host memory, which JAX's text leaves out."""
    layout = _LAYOUT.search(text)
    if layout is None or len(_ARRAY.findall(layout[1])) != len(kinds):
        raise TypeError("JAX gave the function hidden arguments or results, as it does for effects")
    pending = iter(kinds)

    def mark(array: re.Match[str]) -> str:
        on_host = next(pending) == "pinned_host"
        return f"{array[1]}{{{array[2] or ''}:S(5)}}" if on_host else array[0]

    return text[: layout.start(1)] + _ARRAY.sub(mark, layout[1]) + text[layout.end(1) :]


def lower(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    parameter_kinds: Sequence[MemoryKind],
    out_shardings: Any,
    platform: str = "cuda",
    **jit_options: Any,
) -> tuple[str, Any, list[_callbacks.Lease]]:
    """Gives the text, the result as a tree of shapes, and what keeps its callbacks registered.

    Traced arguments are shapes too.
    """
    if out_shardings is not None:
        jit_options["out_shardings"] = jax.tree.map(to_sharding, out_shardings)
    traced = jax.jit(function, keep_unused=True, **jit_options).trace(*args, **kwargs)
    if any(isinstance(it, jax.Ref) for it in traced.jaxpr.consts):
        raise TypeError(OUTER_REF)
    # Lowering for the CPU would drop the placement annotations.
    with _callbacks.lowering_for_ferry():
        lowered = traced.lower(
            lowering_platforms=("cuda",), _private_parameters=_lowering_parameters(platform)
        )
    stated = leaf_kinds(out_shardings, lowered.out_info)
    result_kinds = [
        kind or memory_kind(result.memory_space)
        for kind, result in zip(stated, traced.jaxpr.out_avals, strict=True)
    ]
    text = _hlo_text.from_computation(lowered.compiler_ir("hlo"))
    text = with_host_layouts(text, [*parameter_kinds, *result_kinds])
    return text, traced.out_info, _callbacks.leases_in(text)
