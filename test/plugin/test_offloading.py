"""The offloading that a script asks for happens. These count bytes, since values cannot show it."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.ad_checkpoint import checkpoint_name
from jax.experimental import compute_on
from plugin_tools import in_memory, on_cpu

import ferry

X = np.linspace(-1, 1, 64 * 256, dtype=np.float32).reshape(64, 256)


def moved_by(function, *args):
    before = ferry.memory_statistics()
    result = function(*args)
    after = ferry.memory_statistics()
    return result, after.h2d_bytes - before.h2d_bytes, after.d2h_bytes - before.d2h_bytes


def on_host(function):
    if hasattr(compute_on, "compute_on2"):
        return compute_on.compute_on2(
            function, compute_type="device_host", out_memory_spaces=jax.memory.Space.Device
        )
    if jax.__version_info__ < (0, 10, 1):
        return compute_on.compute_on("device_host")(jax.jit(function))
    return compute_on.compute_on(
        function, compute_type="device_host", out_memory_spaces=jax.memory.Space.Device
    )


def test_the_branch_is_that_of_the_platform_that_runs():
    branches = {"cpu": lambda: 1, "cuda": lambda: 2, "rocm": lambda: 3, "default": lambda: 4}
    wanted = next((it for it in ("cuda", "rocm") if it in repr(jax.devices()[0])), "cpu")
    assert jax.jit(lambda: jax.lax.platform_dependent(**branches))() == branches[wanted]()


def test_device_put_in_a_function():
    row = jax.jit(lambda table: jax.device_put(table[3], jax.memory.Space.Device) + 1)
    table = jax.device_put(X, in_memory("pinned_host"))
    analysis = row.lower(table).compile().memory_analysis()
    assert (analysis.host_argument_size_in_bytes, analysis.argument_size_in_bytes) == (X.nbytes, 0)
    result, to_device, _ = moved_by(row, table)
    assert to_device == X[3].nbytes
    np.testing.assert_array_equal(result, X[3] + 1)


def test_an_offloading_policy():
    policy = jax.checkpoint_policies.save_and_offload_only_these_names(
        names_which_can_be_saved=[],
        names_which_can_be_offloaded=["x"],
        offload_src="device",
        offload_dst="pinned_host",
    )

    def loss(x, policy):
        @functools.partial(jax.checkpoint, policy=policy)
        def layer(x, _):
            return jnp.sin(checkpoint_name(jnp.sin(x), "x")), None

        return jax.lax.scan(layer, x, length=12)[0].sum()

    gradient, _, to_host = moved_by(jax.jit(jax.grad(lambda x: loss(x, policy))), X)
    assert to_host >= 4 * X.nbytes  # The last layers' would only go and come straight back.
    np.testing.assert_allclose(gradient, on_cpu(jax.grad(lambda x: loss(x, None)), X), rtol=1e-4)


@pytest.mark.parametrize(
    "work", [jnp.tanh, lambda x: jnp.linalg.cholesky(x @ x.T + 9 * jnp.eye(64)) @ x]
)
def test_compute_on(work):
    result, to_device, to_host = moved_by(jax.jit(lambda x: on_host(work)(x + 1) * 2), X)
    assert to_device == to_host == X.nbytes
    np.testing.assert_allclose(result, on_cpu(lambda x: work(x + 1) * 2, X), rtol=1e-3, atol=1e-3)


def test_grouped_products_and_attention_keep_their_fast_forms():
    rows, experts = jnp.ones((512, 64)), jnp.ones((64, 64, 64))
    compiled = jax.jit(jax.lax.ragged_dot).lower(rows, experts, jnp.full(64, 8)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes <= rows.nbytes

    x = jnp.asarray(X, jnp.bfloat16).reshape(1, 128, 2, 64)
    attend = functools.partial(jax.nn.dot_product_attention, is_causal=True)
    found = jax.jit(functools.partial(attend, implementation="cudnn"))(x, x, x)
    np.testing.assert_allclose(
        found.astype(float), on_cpu(attend, x, x, x).astype(float), atol=0.02
    )
