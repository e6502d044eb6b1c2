"""The models of bench/ agree with their peers by hand, and with the planner's stored goals."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
import time_model
from by_hand import BY_HAND, stacked
from models import MODELS

import ferry


def stack_layers(tree):
    def stack(it):
        is_layers = isinstance(it, dict) and isinstance(it.get("layers"), list)
        return (
            it | {"layers": jax.tree.map(lambda *x: np.stack(x), *it["layers"])}
            if is_layers
            else it
        )

    return jax.tree.map(stack, tree, is_leaf=lambda it: isinstance(it, dict))


@pytest.mark.parametrize("name", ["finetune", "finetune_accumulate", "lora_70b", "decode_128k"])
def test_models_by_hand(name: str) -> None:
    """On Ferry, since XLA's CPU back end ignores where the annotations put each array."""
    plain, placed = MODELS[name].build("tiny"), BY_HAND[name]("tiny")
    assert jax.tree.structure(placed.step.args) == jax.tree.structure(stacked(plain.args))
    want = ferry.jit(plain.fn, exact_f32=True)(*time_model.make_arguments(plain, lambda _, x: x))
    args = time_model.make_arguments(placed.step, lambda _, x: x)
    step = ferry.jit(placed.step.fn, exact_f32=True)
    got = step(*ferry.device_put(tuple(args), placed.spaces))
    assert step.stats().h2d_bytes > 0
    want = stack_layers(jax.tree.map(np.asarray, want))
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        np.testing.assert_allclose(np.asarray(ours), theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_the_stored_goal_is_the_models(name: str) -> None:
    stored = Path(__file__).parents[1] / "planning/cases" / name / "goal.json"
    assert json.loads(stored.read_text()) == MODELS[name].goal()
