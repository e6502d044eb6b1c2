"""Continues a text with GPT-2, whose layers stay in host memory and pass through the device."""

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import transformer
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import ferry


class Model(NamedTuple):
    shared: transformer.Weights
    layers: transformer.Weights
    heads: int
    tokenizer: Any


def load(name: str = "openai-community/gpt2") -> Model:
    config = json.loads(Path(hf_hub_download(name, "config.json")).read_text())
    file = load_file(hf_hub_download(name, "model.safetensors"))
    tensors = {key.removeprefix("transformer."): value for key, value in file.items()}
    # attn.bias is the causal mask.
    parts = [key[4:] for key in tensors if key.startswith("h.0.") and key != "h.0.attn.bias"]
    layers = {
        part: np.stack([tensors[f"h.{i}.{part}"] for i in range(config["n_layer"])])
        for part in parts
    }
    shared = {key: value for key, value in tensors.items() if not key.startswith("h.")}
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json")).compile()
    return Model(shared, layers, config["n_head"], tokenizer)


class StreamedModel:
    def __init__(self, model: Model, **options: Any) -> None:
        def fetch(layer: transformer.Weights) -> transformer.Weights:
            return jax.device_put(layer, jax.memory.Space.Device)

        def forward(shared: Any, layers: Any, tokens: Any) -> Any:
            return transformer.logits(shared, layers, tokens, model.heads, fetch)

        device = options.get("device")
        self.shared = ferry.device_put(model.shared, device=device)
        self.layers = ferry.device_put(model.layers, "pinned_host", device=device)
        self.forward = ferry.jit(forward, **options)

    def logits(self, tokens: Any) -> Any:
        return np.asarray(self.forward(self.shared, self.layers, tokens))

    def generate(self, prompt: list[int], count: int) -> list[int]:
        """Takes the likeliest token each time. Padding keeps the shape, so it compiles once."""
        tokens = np.array([prompt + [0] * count], np.int32)
        for i in range(len(prompt), tokens.size):
            tokens[0, i] = self.logits(tokens)[0, i - 1].argmax()
        return tokens[0].tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The ferry crossed the river and")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--tokens", type=int, default=10)
    parser.add_argument("--device-memory-limit")
    flags = parser.parse_args()

    model = load(flags.model)
    streamed = StreamedModel(model, device_memory_limit=flags.device_memory_limit)
    tokens = streamed.generate(model.tokenizer.encode(flags.prompt).ids, flags.tokens)
    print(model.tokenizer.decode(tokens))
    print(streamed.forward.stats())


if __name__ == "__main__":
    main()
