"""The gradient of a long simulation, as one scan or as two nested ones, planned for an H100."""

from typing import Any

import jax
import jax.numpy as jnp
from limits import plan_within, refusal

SIDE = 1024
STATE_BYTES = 4 * SIDE * SIDE
NO_HOST = "--host-memory-limit=0"


def simulation(*lengths: int) -> str:
    def advance(u: Any, lengths: tuple[int, ...]) -> Any:
        if not lengths:
            return u + 0.01 * jnp.sin(jnp.roll(u, 1, 0))
        return jax.lax.scan(lambda u, _: (advance(u, lengths[1:]), None), u, length=lengths[0])[0]

    gradient = jax.jit(jax.grad(lambda u: jnp.sum(advance(u, lengths) ** 2)))
    lowered = gradient.lower(jax.ShapeDtypeStruct((SIDE, SIDE), jnp.float32))
    return str(lowered.as_text("hlo"))


def smallest_limit(module: str, *flags: str) -> int:
    least = refusal(module, 0, "--target=sm_90a", *flags)
    plan_within(module, least, *flags)
    assert refusal(module, least - 1, "--target=sm_90a", *flags) == least
    return least


def main() -> None:
    flat, nested, prime = simulation(400), simulation(4, 100), simulation(1999)
    # With host memory a scan of any length needs a few states, whether or not it can be unrolled.
    for module in (flat, nested, prime):
        least = smallest_limit(module)
        assert least <= 8 * STATE_BYTES, least
        assert refusal(module, 0, "--target=sm_90a", "--unroll-limit=0") == least
    # Without, it needs fewer than two levels of checkpoints would: twice the root of its length.
    for module, states in ((flat, 40), (nested, 40), (prime, 89)):
        least = smallest_limit(module, NO_HOST, "--unroll-limit=0")
        assert least < states * STATE_BYTES, least


if __name__ == "__main__":
    main()
