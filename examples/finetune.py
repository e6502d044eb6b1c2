"""Fine-tunes a Llama-style model from Hugging Face on a text file, in little device memory.

The model and the step are plain JAX and Optax, with no thought for memory. With its gradients and
moments, SmolLM2-135M takes 2 GiB before any activation; `ferry.jit` is told the limit and no more.
"""

import argparse
import functools
import json
import math
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

import ferry

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M"
LOSS_TOLERANCE = 1e-4  # Relative. The two compilers order their sums differently.
FILES = ("config.json", "tokenizer.json", "model.safetensors")
LAYER_PARTS = (
    *("input_layernorm", "post_attention_layernorm"),
    *("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj"),
    *("mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"),
)

Weights = dict[str, Any]  # Under "layers", each part is stacked. Matrices are [outputs, inputs].


class InputError(Exception):
    """Something that the user can put right."""


@dataclass(frozen=True)
class Config:
    heads: int
    kv_heads: int
    rope_theta: float
    norm_epsilon: float


class Model(NamedTuple):
    config: Config
    weights: Weights
    tokenizer: Any
    files: dict[str, Path]


def rms_norm(config: Config, x: Any, gain: Any) -> Any:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + config.norm_epsilon) * gain


def rotate(config: Config, x: Any) -> Any:
    half = x.shape[-1] // 2
    angles = jnp.arange(x.shape[1])[:, None, None] * config.rope_theta ** (-jnp.arange(half) / half)
    cos, sin, a, b = jnp.cos(angles), jnp.sin(angles), x[..., :half], x[..., half:]
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


def layer(config: Config, x: Any, w: Weights) -> Any:
    batch, length, _ = x.shape
    h = rms_norm(config, x, w["input_layernorm"])
    q = (h @ w["self_attn.q_proj"].T).reshape(batch, length, config.heads, -1)
    k = (h @ w["self_attn.k_proj"].T).reshape(batch, length, config.kv_heads, -1)
    v = (h @ w["self_attn.v_proj"].T).reshape(batch, length, config.kv_heads, -1)
    mixed = jax.nn.dot_product_attention(rotate(config, q), rotate(config, k), v, is_causal=True)
    x += mixed.reshape(batch, length, -1) @ w["self_attn.o_proj"].T
    h = rms_norm(config, x, w["post_attention_layernorm"])
    hidden = jax.nn.silu(h @ w["mlp.gate_proj"].T) * (h @ w["mlp.up_proj"].T)
    return x + hidden @ w["mlp.down_proj"].T


def next_token_loss(config: Config, weights: Weights, tokens: Any) -> Any:
    embedding = weights["model.embed_tokens"]
    x = embedding[tokens[:, :-1]]
    x, _ = jax.lax.scan(lambda x, w: (layer(config, x, w), None), x, weights["layers"])
    head: Any = weights.get("lm_head", embedding)
    logits = rms_norm(config, x, weights["model.norm"]) @ head.T
    return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()


def make_step(config: Config, optimizer: Any) -> Callable[..., Any]:
    def step(weights: Weights, state: Any, tokens: Any) -> tuple[Weights, Any, Any]:
        loss_of = functools.partial(next_token_loss, config)
        loss, gradients = jax.value_and_grad(loss_of)(weights, tokens)
        updates, state = optimizer.update(gradients, state, weights)
        return optax.apply_updates(weights, updates), state, loss

    return step


def locate(name: str) -> dict[str, Path]:
    if Path(name).is_dir():
        if missing := [it for it in FILES if not (Path(name) / it).is_file()]:
            raise InputError(f"{name} has no {missing[0]}")
        return {it: Path(name) / it for it in FILES}
    try:
        return {it: Path(hf_hub_download(name, it)) for it in FILES}
    except Exception as error:  # The hub's errors and those of its HTTP client share no other base.
        raise InputError(f"{name} is not a folder, and cannot be downloaded: {error}") from error


def load(name: str = DEFAULT_MODEL) -> Model:
    """From a folder or the hub. The weights are widened to f32, in which small updates survive."""
    files = locate(name)
    try:
        settings = json.loads(files["config.json"].read_bytes())
        rope = settings.get("rope_scaling") or settings.get("rope_parameters") or {}
        is_plain = rope.get("rope_type", rope.get("type", "default")) == "default"
        is_plain = is_plain and settings.get("hidden_act", "silu") == "silu"
        has_biases = settings.get("attention_bias") or settings.get("mlp_bias")
        if settings.get("model_type") != "llama" or has_biases or not is_plain:
            raise InputError(f"{name} is not a Llama model with SiLU, plain RoPE and no biases")
        heads = settings["num_attention_heads"]
        theta = rope.get("rope_theta", settings.get("rope_theta", 1e4))
        kv_heads = settings.get("num_key_value_heads") or heads
        config = Config(heads, kv_heads, float(theta), settings["rms_norm_eps"])

        tensors = load_file(files["model.safetensors"])
        shared = ["model.embed_tokens", "model.norm"]
        shared += [] if settings.get("tie_word_embeddings") else ["lm_head"]
        weights: Weights = {it: tensors[f"{it}.weight"].astype(np.float32) for it in shared}
        layers = [f"model.layers.{i}" for i in range(settings["num_hidden_layers"])]
        weights["layers"] = {
            part: np.stack([tensors[f"{it}.{part}.weight"] for it in layers]).astype(np.float32)
            for part in LAYER_PARTS
        }
    except KeyError as error:
        raise InputError(f"{name} has no {error}") from error
    except (OSError, SafetensorError, ValueError) as error:
        raise InputError(f"{name} cannot be read: {error}") from error
    try:
        tokenizer = Tokenizer.from_file(str(files["tokenizer.json"])).compile()
    except Exception as error:  # It raises nothing narrower.
        raise InputError(f"the tokenizer of {name} cannot be read: {error}") from error
    return Model(config, weights, tokenizer, files)


def save(model: Model, weights: Weights, folder: Path) -> None:
    """Writes a folder that `load` reads, with the names of the original."""
    tensors = {f"{name}.weight": np.asarray(it) for name, it in weights.items() if name != "layers"}
    for part, stack in weights["layers"].items():
        tensors |= {f"model.layers.{i}.{part}.weight": it for i, it in enumerate(np.asarray(stack))}
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    settings = json.loads(model.files["config.json"].read_bytes()) | {"torch_dtype": "float32"}
    (folder / "config.json").write_text(json.dumps(settings, indent=2) + "\n")
    shutil.copyfile(model.files["tokenizer.json"], folder / "tokenizer.json")


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if data.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")):
        raise InputError(f"{path} has the byte order mark of UTF-16 or UTF-32; save it as UTF-8")
    try:
        text = data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8: see byte {error.start}") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: it has null bytes")
    if not text.strip():
        raise InputError(f"{path} is empty")
    return text


def draw_batches(tokens: Any, flags: argparse.Namespace) -> Iterator[Any]:
    rng = np.random.default_rng(0)
    for _ in range(flags.steps):
        starts = rng.integers(len(tokens) - flags.length, size=(flags.batch, 1))
        yield tokens[starts + np.arange(flags.length + 1)]


def train(
    step: Callable[..., Any], weights: Weights, optimizer: Any, batches: Iterator[Any], steps: int
) -> tuple[Weights, list[float]]:
    state, losses = optimizer.init(weights), []
    for i, tokens in enumerate(batches, 1):
        start = time.perf_counter()
        weights, state, loss = step(weights, state, tokens)
        losses.append(float(loss))
        seconds = time.perf_counter() - start
        print(f"step {i}/{steps}  loss {losses[-1]:.5f}  {seconds:.2f} s", flush=True)
        if not math.isfinite(losses[-1]):
            raise InputError("the loss is not finite; try a lower --learning-rate")
    return weights, losses


def mebibytes(count: float) -> str:
    return f"{count / 2**20:,.0f} MiB"


def run(flags: argparse.Namespace) -> None:
    text = read_text(flags.text)
    if flags.save:  # Found out now, and not after the training.
        if flags.save.resolve() == Path(flags.model).resolve():
            raise InputError("--save would overwrite the model; give another folder")
        flags.save.mkdir(parents=True, exist_ok=True)
    model = load(flags.model)
    tokens = np.array(model.tokenizer.encode(text).ids, np.int32)
    if len(tokens) <= flags.length:
        raise InputError(
            f"{flags.text} is too short: found {len(tokens)} tokens, and --length={flags.length} "
            f"needs {flags.length + 1}"
        )

    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(flags.learning_rate))
    step = make_step(model.config, optimizer)
    limit = flags.device_memory_limit
    ours = ferry.jit(
        step, donate_argnums=(0, 1), device_memory_limit=limit, exact_f32=flags.compare
    )

    print(f"Compiling for {limit} on {ferry.get_device().name}", flush=True)
    batch = jax.ShapeDtypeStruct((flags.batch, flags.length + 1), np.int32)
    try:
        compiled = ours.compile(model.weights, jax.eval_shape(optimizer.init, model.weights), batch)
    except ValueError as error:  # Such as a limit of 0.
        raise InputError(error) from error
    for kind in ("device", "pinned_host"):
        leaves = [it for it in compiled.parameters if it.memory_kind == kind]
        size = sum(math.prod(it.shape) * it.dtype.itemsize for it in leaves)
        print(f"{mebibytes(size)} of weights and state live in {kind} memory")
    if flags.report:
        print(ours.report())

    weights, losses = train(
        ours, model.weights, optimizer, draw_batches(tokens, flags), flags.steps
    )
    stats = ours.stats()
    print(
        f"A step holds {mebibytes(stats.device_peak_bytes)} on the device, and moves "
        f"{mebibytes(stats.h2d_bytes)} to it and {mebibytes(stats.d2h_bytes)} from it"
    )
    if flags.save:
        save(model, weights, flags.save)
        print(f"Saved in {flags.save}")
    del weights
    if flags.compare:
        print("The same with jax.jit, and no limit", flush=True)
        theirs = jax.jit(step, donate_argnums=(0, 1))
        with jax.default_matmul_precision("highest"):
            _, want = train(
                theirs, model.weights, optimizer, draw_batches(tokens, flags), flags.steps
            )
        if not np.allclose(losses, want, rtol=LOSS_TOLERANCE, atol=0):
            sys.exit(f"error: the losses differ by more than {LOSS_TOLERANCE:g} of their size")
        print(f"The losses match, to within {np.abs(np.subtract(losses, want)).max():.1e}")


def positive(kind: type) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"found {text}, expected a positive number")
        return kind(text)

    return number


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("text", type=Path, help="a UTF-8 file to train on")
    add("--model", default=DEFAULT_MODEL, help="a name on the hub, or a folder (%(default)s)")
    add("--device-memory-limit", default="384MiB", metavar="SIZE", help="(%(default)s)")
    add("--steps", type=positive(int), default=20, help="(%(default)s)")
    add("--batch", type=positive(int), default=2, help="sequences in a step (%(default)s)")
    add("--length", type=positive(int), default=128, help="tokens in a sequence (%(default)s)")
    add("--learning-rate", type=positive(float), default=1e-4, help="(%(default)s)")
    add("--report", action="store_true", help="print the plan")
    add("--compare", action="store_true", help="fail unless jax.jit gives the same losses")
    add("--save", type=Path, metavar="FOLDER", help="write the model there, as safetensors")
    try:
        run(parser.parse_args(arguments))
    except (InputError, OSError, ferry.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
