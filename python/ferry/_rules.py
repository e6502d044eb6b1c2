"""How JAX lowers for Ferry, where its defaults do not serve. Importing this imports JAX."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from jax._src import checkify  # noqa: F401 - This registers the rule that is borrowed below.
from jax._src.cudnn import fused_attention_stablehlo
from jax._src.interpreters import mlir

from ferry import _callbacks, _platform_branches, _tridiagonal

PLATFORM = "ferry"

# The default for `device_put` drops the memory kind without a word, and the one for `ragged_dot` is
# dense. The rest have none. Most of CUDA's other rules call libraries of JAX's own.
_AS_FOR_CUDA = {
    *("device_put", "empty", "ragged_dot_general", "check", "debug_callback", "debug_print"),
    *("dot_product_attention_fwd", "dot_product_attention_bwd", "pbroadcast"),
}
# These become the LAPACK calls that Ferry runs on every platform.
_AS_FOR_CPU = {
    *("lu", "geqrf", "geqp3", "householder_product", "ormqr", "eigh", "svd", "eig", "schur"),
    *("hessenberg", "tridiagonal", "tridiagonal_solve"),
}
_Rule = Callable[..., Any]


def _with_any_algorithm(rule: _Rule, *args: Any, **parameters: Any) -> Any:
    """Ignores a GPU's algorithm that LAPACK lacks, since all give the same decomposition."""
    for name in ("algorithm", "implementation"):
        if getattr(parameters.get(name), "name", "QR") != "QR":
            parameters[name] = None
    return rule(*args, **parameters)


def _with_perturbation(rule: _Rule, *args: Any, **parameters: Any) -> Any:
    if parameters.get("perturb_singular"):
        return mlir.lower_fun(_tridiagonal.solve_perturbed, multiple_results=False)(*args)
    return rule(*args, **parameters)


_ADAPTERS: dict[str, _Rule] = {
    **dict.fromkeys(("eigh", "svd", "eig"), _with_any_algorithm),
    "tridiagonal_solve": _with_perturbation,
}


@functools.cache
def lapack_rules() -> dict[Any, _Rule]:
    return {
        primitive: functools.partial(_ADAPTERS.get(primitive.name, operator.call), entry.rule)
        for primitive, entry in mlir._platform_specific_lowerings["cpu"].items()
        if primitive.name in _AS_FOR_CPU
    }


def _accept_cudnn_attention() -> None:
    """Ferry turns these calls into its own attention, so it needs no cuDNN of JAX's."""
    check = fused_attention_stablehlo.check_cudnn_version

    @functools.wraps(check)
    def version() -> int:
        return 92000 if fused_attention_stablehlo.cuda_versions is None else check()

    fused_attention_stablehlo.check_cudnn_version = version


def register(running: Callable[[], str]) -> None:
    """`running` gives Ferry's platform, once there is a client."""
    branching = _platform_branches.rules(
        PLATFORM, lambda: _platform_branches.jax_platform(running())
    )
    for primitive, rule in branching.items():
        inline = mlir._lowerings[primitive].inline
        mlir.register_lowering(primitive, rule, platform=PLATFORM, inline=inline)
    for primitive, entry in mlir._platform_specific_lowerings["cuda"].items():
        if primitive.name in _AS_FOR_CUDA:
            mlir._platform_specific_lowerings[PLATFORM][primitive] = entry
    for primitive, rule in lapack_rules().items():
        mlir.register_lowering(primitive, rule, platform=PLATFORM)
    mlir._platforms_with_donation.append(PLATFORM)
    _accept_cudnn_attention()
    _callbacks.install()
