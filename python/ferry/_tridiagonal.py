"""`tridiagonal_solve(perturb_singular=True)`, which LAPACK lacks. Importing this imports JAX."""

from typing import Any

import jax
import jax.numpy as jnp


def _eliminate(current: Any, following: Any) -> tuple[Any, Any]:
    """A row is three coefficients, from the column that is to be cleared on, and its right side."""
    swaps = abs(following[0]) > abs(current[0])
    pivot, other = jnp.where(swaps, following, current), jnp.where(swaps, current, following)
    rest = other - jnp.where(pivot[0] == 0, 0, other[0] / pivot[0]) * pivot
    return jnp.concatenate([rest[1:3], jnp.zeros_like(rest[:1]), rest[3:]]), pivot


def _solve_one(below: Any, on: Any, above: Any, sides: Any) -> Any:
    rows = jnp.column_stack([below, on, above.at[-1].set(0), sides])
    first = rows[0].at[:3].set(jnp.roll(rows[0, :3], -1)).at[2].set(0)
    last, upper = jax.lax.scan(_eliminate, first, rows[1:])
    upper = jnp.vstack([upper, last])
    largest = abs(upper[:, :3]).max()
    least = jnp.finfo(on.dtype).eps * jnp.where(largest > 0, largest, 1)

    def substitute(later: Any, row: Any) -> tuple[Any, Any]:
        direction = jnp.where(row[0] == 0, 1, jnp.sign(row[0]))
        pivot = jnp.where(abs(row[0]) < least, direction * least.astype(row.dtype), row[0])
        x = (row[3:] - row[1] * later[0] - row[2] * later[1]) / pivot
        return (x, later[0]), x

    zeros = jnp.zeros_like(sides[0])
    return jax.lax.scan(substitute, (zeros, zeros), upper, reverse=True)[1]


def solve_perturbed(below: Any, on: Any, above: Any, sides: Any) -> Any:
    """With partial pivoting. Pivots that rounding cannot tell from zero are moved away from it."""
    if sides.size == 0:
        return sides
    solve = _solve_one
    for _ in on.shape[:-1]:
        solve = jax.vmap(solve)
    return solve(below, on, above, sides)
