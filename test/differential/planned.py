"""Makes a random program from a seed, of the kinds that the planner rewrites to fit a limit."""

from __future__ import annotations

from random import Random

from chains import chain, looped_chain
from decoding import decoding
from exact import Exact
from program import Program, Value
from training import simulation, training

PARTS = {chain: 9, looped_chain: 1, training: 7, simulation: 1, decoding: 2}


def generate(seed: int) -> Program:
    rng = Random(seed)
    s = Exact(rng, rng.choice(("f32", "f32", "s32")), offload=rng.choice((0, 0, 0, 0, 0.15, 0.5)))
    results = s.choose(PARTS)(s)
    if s.chance(0.1):
        results += chain(s, s.total(s.widen(results[0])))
    parameters = s.block.parameters
    if s.chance(0.15):
        results += [rng.choice(parameters)] * rng.randint(1, 2)
    if s.chance(0.05):
        results.append(rng.choice(results))

    donations: list[Value | None] = []
    for result in results:
        free = [it for it in parameters if it.type == result.type and it not in donations]
        successor = s.successors.get(result)
        if successor in free and s.chance(0.8):
            donations.append(successor)
        else:
            donations.append(rng.choice(free) if free and s.chance(0.3) else None)
    host_results = [
        donated.on_host if donated else result.on_host or s.chance(s.offload)
        for result, donated in zip(results, donations, strict=True)
    ]
    s.block.results = [s.place(*it) for it in zip(results, host_results, strict=True)]
    tupled = rng.randint(1, len(parameters)) if s.chance(0.15) else 0
    return Program(s.block, host_results, donations, tupled)
