"""The families of generated modules, and the compiler's options that each seed gets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import generator
import planned
from program import Program


@dataclass(frozen=True)
class Family:
    generate: Callable[[int], Program]
    chunked: float  # How often a chunk size is given.
    chunk_bytes: tuple[int, ...]

    def flags(self, rng: Random) -> list[str]:
        flags = []
        if rng.random() < 0.5:
            flags.append("--unroll-limit=0")
        if rng.random() < self.chunked:
            flags.append(f"--chunk-size={rng.choice(self.chunk_bytes)}B")
        if rng.random() < 0.15:
            flags.append("--no-overlap")
        return flags


FAMILIES = {
    "placed": Family(generator.generate, 0.7, (16, 64, 256)),
    "planned": Family(planned.generate, 0.15, (1024, 4096)),
}
