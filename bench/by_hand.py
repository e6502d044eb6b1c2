"""The models of models.py as a user who knows XLA would fit them in their limits.

Each layer is computed again in the backward pass, attention is cuDNN's, and what cannot stay on
the card passes through it a layer at a time. The arguments are those of the plain model, with the
layers stacked.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import models
import optax
from jax.ad_checkpoint import checkpoint_name
from models import F32, LLAMA_8B, LLAMA_70B, Llama
from workloads import DEVICE, HOST, move, spec

LOSS_CHUNK = 2048  # Tokens whose logits exist at once.
tree = jax.tree.map


@dataclass(frozen=True)
class Placed:
    step: models.Step
    spaces: tuple[Any, ...]  # For each argument, a prefix of its tree.


@dataclass(frozen=True)
class Homes:
    weights: str
    moments: str
    gradients: str
    activations: str


def put(values: Any, space: str) -> Any:
    return move(values, space, annotate=True)


def causal_attention(q: Any, k: Any, v: Any, positions: Any) -> Any:
    on_gpu = jax.default_backend() == "gpu" and q.dtype != F32
    mixed = jax.nn.dot_product_attention(
        q, k, v, is_causal=True, implementation="cudnn" if on_gpu else "xla"
    )
    return mixed.reshape(*q.shape[:2], -1)


def head_loss(shared: Any, x: Any, labels: Any) -> Any:
    @jax.checkpoint
    def add(total: Any, chunk: Any) -> Any:
        logits = models.logits(shared, chunk[0])
        return total + optax.softmax_cross_entropy_with_integer_labels(logits, chunk[1]).sum(), None

    rows = min(LOSS_CHUNK, labels.size)
    chunks = x.reshape(-1, rows, x.shape[-1]), labels.reshape(-1, rows)
    return jax.lax.scan(add, F32(0), chunks)[0] / labels.size


def split(p: Any) -> tuple[Any, Any]:
    return p["layers"], {name: it for name, it in p.items() if name != "layers"}


def merge(trained: Any, frozen: Any) -> Any:
    """Adapters join the matrices that they adapt."""
    return frozen | {k: frozen[k] | v if k in frozen else v for k, v in trained.items()}


def squared_norm(values: Any) -> Any:
    return sum((jnp.square(it.astype(F32)).sum() for it in jax.tree.leaves(values)), F32(0))


def backpropagate(c: Llama, homes: Homes, p: Any, frozen: Any, tokens: Any, sums: Any) -> Any:
    """The loss, the gradients, and their squared norm. Given `sums`, adds to those instead."""
    (layers, shared), (frozen_layers, frozen_shared) = split(p), split(frozen)
    positions = jnp.arange(tokens.shape[1] - 1)

    def fetch(values: Any) -> Any:
        return tree(lambda x: x.astype(c.dtype), put(values, DEVICE))

    def layer(x: Any, w: Any, fixed: Any) -> Any:
        w = merge(w, put(fixed, DEVICE))
        return models.block(c, x, w, positions, None, causal_attention)[0]

    def forward(x: Any, sliced: Any) -> Any:
        return layer(x, fetch(sliced[0]), sliced[1]), put(x, homes.activations)

    def backward(carry: Any, sliced: Any) -> Any:
        (dx, norm, sums), (i, x, w, fixed) = carry, sliced
        dx, dw = jax.vjp(functools.partial(layer, fixed=fixed), put(x, DEVICE), fetch(w))[1](dx)
        if sums is None:
            return (dx, norm + squared_norm(dw), None), put(dw, homes.gradients)
        return (dx, norm, tree(lambda total, g: total.at[i].add(g), sums, dw)), None

    shared, fixed = fetch(shared), put(frozen_shared, DEVICE)
    x, embed = jax.vjp(lambda s: (fixed | s)["embedding"][tokens[:, :-1]], shared)
    x, inputs = jax.lax.scan(forward, x, (layers, frozen_layers))
    loss, (of_head, dx) = jax.value_and_grad(
        lambda s, x: head_loss(fixed | s, x, tokens[:, 1:]), (0, 1)
    )(shared, x)
    carry = dx, F32(0), sums and sums["layers"]
    sliced = jnp.arange(c.layers), inputs, layers, frozen_layers
    (dx, norm, layer_sums), of_layers = jax.lax.scan(backward, carry, sliced, reverse=True)
    of_shared = tree(jnp.add, of_head, embed(dx)[0])
    if sums is None:
        return loss, of_shared | {"layers": of_layers}, norm + squared_norm(of_shared)
    return loss, tree(jnp.add, split(sums)[1], of_shared) | {"layers": layer_sums}, None


def descend(homes: Homes, p: Any, state: Any, grads: Any, scale: Any) -> Any:
    clipping, (adam, *rest) = state

    def update(sliced: Any) -> Any:
        w, mu, nu, g = put(sliced, DEVICE)
        g = tree(lambda g, w: (g * scale).astype(w.dtype), g, w)
        updates, (new, *_) = models.ADAMW.update(g, (adam._replace(mu=mu, nu=nu), *rest), w)
        w = optax.apply_updates(w, updates)
        return put(w, homes.weights), *put((new.mu, new.nu), homes.moments)

    layers, shared = zip(*map(split, (p, adam.mu, adam.nu, grads)), strict=True)
    p, mu, nu = (
        it | {"layers": stack}
        for it, stack in zip(update(shared), jax.lax.map(update, layers), strict=True)
    )
    return p, (clipping, (adam._replace(count=adam.count + 1, mu=mu, nu=nu), *rest))


def train(c: Llama, homes: Homes, p: Any, state: Any, frozen: Any, tokens: Any) -> Any:
    if tokens.ndim == 2:
        loss, grads, squares = backpropagate(c, homes, p, frozen, tokens, None)
        count = 1
    else:

        def add(sums: Any, microbatch: Any) -> Any:
            loss, sums, _ = backpropagate(c, homes, p, frozen, microbatch, sums)
            return sums, loss

        grads, losses = jax.lax.scan(add, tree(lambda x: jnp.zeros(x.shape, F32), p), tokens)
        loss, squares, count = losses.mean(), squared_norm(grads), len(tokens)
    scale = jnp.minimum(1, models.MAX_NORM * count / jnp.sqrt(squares)) / count
    return *descend(homes, p, state, grads, scale), loss


def stacked(args: Any) -> Any:
    def stack(it: Any) -> Any:
        return (
            tree(lambda x: spec(len(it), *x.shape, dtype=x.dtype), it[0])
            if isinstance(it, list)
            else it
        )

    return tree(stack, args, is_leaf=lambda it: isinstance(it, list))


def finetuning(size: str, name: str, homes: Homes) -> Placed:
    c, args = models.sized(size, LLAMA_8B, 0)[0], stacked(models.MODELS[name].build(size).args)

    def step(p: Any, state: Any, tokens: Any) -> Any:
        return train(c, homes, p, state, {"layers": {}}, tokens)

    moments = tree(lambda x: homes.moments if x.ndim else DEVICE, args[1])
    return Placed(models.Step(step, args, (0, 1)), (homes.weights, moments, DEVICE))


def lora_70b(size: str) -> Placed:
    c, homes = models.sized(size, LLAMA_70B, 0)[0], Homes(DEVICE, DEVICE, DEVICE, HOST)

    def as_layers(state: Any, convert: Callable[[Any], Any]) -> Any:
        return tree(
            lambda it: convert(it) if isinstance(it, dict) else it,
            state,
            is_leaf=lambda it: isinstance(it, dict),
        )

    def step(adapters: Any, state: Any, base: Any, tokens: Any) -> Any:
        adapters, state = as_layers((adapters, state), lambda it: {"layers": it})
        return as_layers(train(c, homes, adapters, state, base, tokens), lambda it: it["layers"])

    args = models.lora_70b(size).args
    base = {name: HOST if name == "layers" else DEVICE for name in args[2]}
    return Placed(models.Step(step, args, (0, 1)), (DEVICE, DEVICE, base, DEVICE))


def decode_128k(size: str) -> Placed:
    """The cached values and two matrices of each layer stay in host memory: 10 GiB of 31."""
    c = models.sized(size, LLAMA_8B, 0)[0]
    write = jax.lax.dynamic_update_slice_in_dim

    def step(cache: Any, p: Any, token: Any, position: Any) -> Any:
        def layer(x: Any, sliced: Any) -> Any:
            w, cache = put(sliced, DEVICE)
            x, cache = models.block(c, x, w, position[None], cache)
            return x, tree(lambda it: jax.lax.dynamic_slice_in_dim(it, position, 1, 1), cache)

        x, (key, value) = jax.lax.scan(layer, p["embedding"][token], (p["layers"], cache))
        starts = put((0, 0, position, 0, 0), HOST)
        values = jax.lax.dynamic_update_slice(
            cache[1], put(value, HOST), starts, allow_negative_indices=False
        )
        return (write(cache[0], key, position, 2), values), models.logits(p, x)

    plain = models.decode_128k(size)
    weights = tree(lambda _: DEVICE, plain.args[1])
    weights["layers"] |= {"w_q": HOST, "w_o": HOST}
    return Placed(replace(plain, fn=step), ((DEVICE, HOST), weights, DEVICE, DEVICE))


def on_device(step: models.Step) -> Placed:
    return Placed(step, (DEVICE,) * len(step.args))


def experts(size: str) -> Placed:
    """With JAX's own kernel for grouped products."""
    jax.config.update(
        "jax_ragged_dot_use_gpu_pallas_triton_lowering", jax.default_backend() == "gpu"
    )
    return on_device(models.experts(size))


def unet(size: str) -> Placed:
    """Each pair of convolutions keeps only its input, in host memory."""
    policy = jax.checkpoint_policies.save_and_offload_only_these_names(
        names_which_can_be_saved=[],
        names_which_can_be_offloaded=["input"],
        offload_src=DEVICE,
        offload_dst=HOST,
    )

    def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
        return jax.checkpoint(lambda x, w: f(checkpoint_name(x, "input"), w), policy=policy)

    return on_device(models.unet(size, checkpoint))


FINETUNING = {
    "finetune": Homes(HOST, HOST, HOST, HOST),
    "finetune_accumulate": Homes(DEVICE, HOST, DEVICE, DEVICE),
    "finetune_32k": Homes(HOST, HOST, HOST, HOST),
    "finetune_128k": Homes(DEVICE, HOST, DEVICE, HOST),
}
BY_HAND: dict[str, Callable[[str], Placed]] = {
    name: functools.partial(finetuning, name=name, homes=homes)
    for name, homes in FINETUNING.items()
} | {it.__name__: it for it in (lora_70b, decode_128k, experts, unet)}
