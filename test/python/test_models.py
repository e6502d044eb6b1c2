"""Models with no annotation train in a quarter of the device memory that they would take."""

from typing import Any

import jax
import models
import numpy as np
import pytest

import ferry
from ferry import _native


def with_small_moments(path: Any, leaf: Any) -> Any:
    """Moments near 1 would hide a wrong gradient. A second moment of 0 would magnify rounding."""
    name = jax.tree_util.keystr(path)
    return leaf * 0 if ".mu" in name else leaf * np.float32(1e-8) if ".nu" in name else leaf


def assert_close(got: Any, want: Any) -> None:
    for (path, ours), theirs in zip(
        jax.tree.leaves_with_path(got), jax.tree.leaves(want), strict=True
    ):
        scale = np.abs(theirs).max()  # The rounding of a sum follows its terms, which may cancel.
        name = jax.tree_util.keystr(path)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5 * scale, err_msg=name)


@pytest.mark.parametrize("name", ["finetune", "finetune_accumulate", "finetune_32k", "lora_70b"])
def test_trains_in_a_quarter_of_its_memory(name: str, monkeypatch: pytest.MonkeyPatch) -> None:
    model = models.MODELS[name].build("small")
    inputs = jax.tree.map_with_path(with_small_moments, model.inputs())
    free = ferry.jit(model.fn, donate_argnums=model.donate, device="host")
    free(*inputs)
    limit = free.stats().device_peak_bytes // 4
    step = ferry.jit(
        model.fn, donate_argnums=model.donate, device="host", device_memory_limit=limit
    )
    reference = jax.jit(model.fn)

    ours = theirs = inputs[:2]
    data = step.place(*model.args[:2], *inputs[2:])[2:]
    addresses = []
    for _ in range(3):
        *ours, loss = step(*ours, *data)
        *theirs, want = reference(*theirs, *inputs[2:])
        np.testing.assert_allclose(loss, want, rtol=1e-5)
        assert step.stats().device_peak_bytes <= limit
        addresses.append([it.unsafe_buffer_pointer() for it in jax.tree.leaves(ours)])
        for function in ("compile", "copy_buffer", "make_buffer"):  # Only the first step may.
            monkeypatch.setattr(_native, function, None)
    assert addresses[0] == addresses[1] == addresses[2]
    assert_close(ours, theirs)
