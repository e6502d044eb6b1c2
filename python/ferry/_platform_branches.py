"""Makes `lax.platform_dependent` take the branch of what runs, whatever JAX lowers for.

Importing this imports JAX.
"""

import functools
from collections.abc import Callable
from typing import Any

from jax._src.interpreters import mlir

_PARAMETERS = {"platform_index": "platforms", "cond": "branches_platforms"}
_Branches = tuple[tuple[str, ...] | None, ...]


def jax_platform(platform: str) -> str:
    return platform if platform in ("cuda", "rocm") else "cpu"


def _renamed(branches: _Branches, lowered_for: str, running: str) -> _Branches:
    """`lowered_for` goes to the branch named "ferry", or else to that of `running`."""
    wanted = "ferry" if any("ferry" in it for it in branches if it) else running
    return tuple(
        names
        and tuple(it for it in names if it != lowered_for) + (lowered_for,) * (wanted in names)
        for names in branches
    )


def rules(lowered_for: str, running: Callable[[], str]) -> dict[Any, Callable[..., Any]]:
    def lower(rule: Callable[..., Any], key: str, *args: Any, **parameters: Any) -> Any:
        if parameters.get(key) is not None:
            parameters[key] = _renamed(parameters[key], lowered_for, running())
        return rule(*args, **parameters)

    return {
        primitive: functools.partial(lower, entry.rule, _PARAMETERS[primitive.name])
        for primitive, entry in mlir._lowerings.items()
        if primitive.name in _PARAMETERS
    }
