"""State that is several times the limit. conftest.py checks that limit after every test."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from plugin_tools import LIMIT, MIB, on_cpu, python

import ferry

WIDTH, LAYERS = 512, 24  # With their momenta, three times the limit.
BATCH = np.linspace(-1, 1, 16 * WIDTH, dtype=np.float32).reshape(16, WIDTH)


def initialize(key):
    weights = [jax.random.normal(it, (WIDTH, WIDTH)) / 22 for it in jax.random.split(key, LAYERS)]
    return weights, [jnp.zeros_like(it) for it in weights]


def step(state, x):
    def loss_of(weights):
        y = x
        for weight in weights:
            y = y + 0.1 * jnp.tanh(y @ weight)
        return jnp.mean(y**2)

    weights, momenta = state
    loss, gradients = jax.value_and_grad(loss_of)(weights)
    momenta = [0.9 * m + g for m, g in zip(momenta, gradients, strict=True)]
    return ([w - 0.1 * m for w, m in zip(weights, momenta, strict=True)], momenta), loss


@pytest.fixture(scope="module")
def expected_losses():
    def train():
        state = initialize(jax.random.key(0))
        return jax.lax.scan(lambda it, _: step(it, BATCH), state, length=4)[1]

    return on_cpu(train)


STARTS = {
    "eager": lambda: initialize(jax.random.key(0)),
    "jitted": lambda: jax.jit(initialize)(jax.random.key(0)),
    "loaded": lambda: jax.device_put(on_cpu(lambda: initialize(jax.random.key(0)))),
}


@pytest.mark.parametrize(
    ("start", "donated"), [("eager", 0), ("jitted", 0), ("loaded", 0), ("eager", ())]
)
def test_state_stays_in_its_homes(start, donated, expected_losses, capfd):
    state = STARTS[start]()
    train = jax.jit(lambda *args: step(*args), donate_argnums=donated)
    losses, moved = [], []
    for _ in expected_losses:
        state, loss = train(state, BATCH)
        losses.append(float(loss))
        moved.append(ferry.memory_statistics().moved_between_runs_bytes)
    np.testing.assert_allclose(losses, expected_losses, rtol=1e-4)
    assert moved[0] == moved[-1]
    assert {it.sharding.memory_kind for it in jax.tree.leaves(state)} == {"device"}
    assert ferry.memory_statistics().host_bytes >= 2 * LIMIT
    assert ("twice, as arguments and as results" in capfd.readouterr().err) == (donated == ())


def test_the_analysis_says_where_bytes_are():
    state = jax.eval_shape(initialize, jax.random.key(0))
    compiled = jax.jit(step, donate_argnums=0).lower(state, BATCH).compile()
    it = compiled.memory_analysis()
    assert it.alias_size_in_bytes + it.host_alias_size_in_bytes == 3 * LIMIT
    assert it.argument_size_in_bytes + it.temp_size_in_bytes <= it.peak_memory_in_bytes <= LIMIT
    assert "test_residence.py:" in compiled.cost_analysis()["report"]


def test_the_manual():
    page = (Path(__file__).parents[2] / "docs/jax.md").read_text()
    assert "Offloaded" in python(page.split("```python")[1].split("```")[0]).stdout


def test_loading_evicts_nothing():
    before = ferry.memory_statistics()
    leaves = [jax.device_put(np.full(MIB // 4, i, np.float32)) for i in range(48)]
    after = ferry.memory_statistics()
    assert after.moved_between_runs_bytes == before.moved_between_runs_bytes
    assert after.device_bytes <= max(before.device_bytes, LIMIT // 2)
    assert [float(it[-1]) for it in leaves] == list(range(48))


def test_idle_arrays_make_way_once():
    idle = [jnp.full(MIB, i, jnp.float32) for i in range(3)]
    fill_device = jax.jit(lambda x: jnp.full(14 * MIB // 4, x))

    def moved_by_filling():
        before = ferry.memory_statistics().moved_between_runs_bytes
        fill_device(1.0)
        return ferry.memory_statistics().moved_between_runs_bytes - before

    assert moved_by_filling() >= 12 * MIB
    assert [float(it.mean()) for it in idle] == [0, 1, 2]
    assert moved_by_filling() < MIB  # Their copies are still on the host.


def test_constants_count_and_make_way():
    tables = [np.random.default_rng(i).integers(9, size=MIB, dtype=np.int32) for i in range(5)]
    look_ups = [jax.jit(lambda i, table=table: jnp.asarray(table)[i]) for table in tables]
    if look_ups[0].lower(5).compile().memory_analysis().argument_size_in_bytes > MIB:
        pytest.skip("this JAX passes them as arguments")
    for i in (5, 77):
        assert [int(it(i)) for it in look_ups] == [it[i] for it in tables]
        assert ferry.memory_statistics().device_bytes >= 12 * MIB
        assert jax.devices()[0].memory_stats()["pool_bytes"] <= LIMIT - 12 * MIB


def test_eager_work_on_an_array_larger_than_the_device():
    large = 2 * jax.random.uniform(jax.random.key(0), (8192, 1024)) + 1
    assert large.nbytes == 2 * LIMIT
    expected = on_cpu(lambda: 2 * jax.random.uniform(jax.random.key(0), (8192, 1024)) + 1)
    np.testing.assert_array_equal(large, expected)
    np.testing.assert_allclose(large.mean(), 2, rtol=1e-3)


def test_what_cannot_fit_is_refused():
    large = jax.device_put(np.zeros(2 * LIMIT // 4, np.float32))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"RESOURCE_EXHAUSTED.*does not fit in 16"):
        jnp.sort(large)


def test_an_array_whose_address_is_known_stays():
    anchored = jnp.ones(3 * MIB)
    address = anchored.unsafe_buffer_pointer()
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"making room .* out of device memory"):
        jnp.ones(2 * MIB).block_until_ready()
    assert anchored.unsafe_buffer_pointer() == address
    del anchored
    assert jnp.ones(2 * MIB).min() == 1


def test_functions_that_undo_each_other_are_reported_once():
    code = """
        import jax, jax.numpy as jnp
        a, b = jnp.zeros(3 << 18), jnp.ones(3 << 18)
        increment = jax.jit(lambda x: x + 1, donate_argnums=0)
        negate = jax.jit(lambda x: -x, donate_argnums=0)
        for _ in range(5):
            a, b = increment(a), negate(b)
        print(a.max(), b.max())
    """
    done = python(code, FERRY_DEVICE_MEMORY_LIMIT="4MiB")
    assert done.stdout == "5.0 -1.0\n"
    assert done.stderr.count("'jit__lambda' keeps having to move its arguments") == 1


def test_the_host_limit():
    code = """
        import jax, jax.numpy as jnp, ferry
        leaves = []
        try:
            while len(leaves) < 99:
                leaves.append(jnp.full(1 << 18, len(leaves)).block_until_ready())
        except jax.errors.JaxRuntimeError as error:
            print(error)
        print(len(leaves), ferry.memory_statistics().host_peak_bytes >> 20)
        print(all(jax.device_get(it)[-1] == i for i, it in enumerate(leaves)))
    """
    limits = {"FERRY_DEVICE_MEMORY_LIMIT": "4.5MiB", "FERRY_HOST_MEMORY_LIMIT": "8.5MiB"}
    error, counts, is_intact = python(code, **limits).stdout.splitlines()
    assert "out of host memory" in error and "the limit is 8.50 MiB" in error
    assert (counts, is_intact) == ("12 8", "True")
