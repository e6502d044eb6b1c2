"""GPT-2's architecture in plain JAX, for the two examples beside this file.

The weights of all layers are stacked, so that a scan can fetch them one layer at a time.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

Weights = dict[str, Any]


def layer_norm(x: Any, w: Weights, name: str) -> Any:
    x -= x.mean(-1, keepdims=True)
    x *= jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)
    return x * w[f"{name}.weight"] + w[f"{name}.bias"]


def dense(x: Any, w: Weights, name: str) -> Any:
    return x @ w[f"{name}.weight"] + w[f"{name}.bias"]


def block(x: Any, w: Weights, heads: int) -> Any:
    qkv = dense(layer_norm(x, w, "ln_1"), w, "attn.c_attn")
    q, k, v = (part.reshape(*x.shape[:2], heads, -1) for part in jnp.split(qkv, 3, -1))
    context = jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
    x += dense(context, w, "attn.c_proj")
    return x + dense(jax.nn.gelu(dense(layer_norm(x, w, "ln_2"), w, "mlp.c_fc")), w, "mlp.c_proj")


def logits(
    shared: Weights,
    layers: Weights,
    tokens: Any,
    heads: int,
    fetch: Callable[[Weights], Weights] = lambda layer: layer,
) -> Any:
    """For each of `tokens[batch, position]`, the scores of the next."""
    x = shared["wte.weight"][tokens] + shared["wpe.weight"][: tokens.shape[1]]
    x, _ = jax.lax.scan(lambda x, layer: (block(x, fetch(layer), heads), None), x, layers)
    return layer_norm(x, shared, "ln_f") @ shared["wte.weight"].T
