"""Where a script written for `jax.jit` would notice a difference."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferry

X = np.arange(4, dtype=np.float32)


class OnlyDlpack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


class BeforeVersions(OnlyDlpack):
    def __dlpack__(self, stream=None):
        return self._array.__dlpack__()


def test_the_branch_is_that_of_the_platform_that_runs():
    def pick(x, **branches):
        return jax.lax.platform_dependent(
            x, **{k: lambda x, v=v: x + v for k, v in branches.items()}
        )

    def branch(**branches):
        return ferry.jit(lambda x: pick(x, **branches), device="host")(0).item()

    assert branch(cuda=1, cpu=2, default=3) == 2
    assert branch(cuda=1, default=3) == 3
    assert branch(cpu=2) == 2
    assert branch(cpu=2, ferry=4) == 4
    gradient = jax.grad(lambda x: jax.lax.platform_dependent(x, cpu=jnp.sin, cuda=jnp.exp))
    assert ferry.jit(gradient, device="host")(1.0).item() == pytest.approx(np.cos(1))


@pytest.mark.filterwarnings("ignore:.*runs as host compute")
def test_a_host_result_is_fed_back():
    step = ferry.jit(
        lambda m, g: m * 0.9 + g,
        in_shardings=("pinned_host", "device"),
        out_shardings="pinned_host",
    )
    np.testing.assert_allclose(step(step(X, X), X), (X * 0.9 + X) * 0.9 + X, rtol=1e-6)


def test_lower_and_compile():
    function = ferry.jit(lambda p, x, n: {"y": p["w"] * x**n}, static_argnames="n")
    shape = jax.ShapeDtypeStruct((4,), np.float32)
    lowered = function.lower({"w": shape}, shape, n=2)
    assert lowered.as_text().startswith("HloModule")
    assert lowered.out_info["y"].shape == (4,)
    compiled = lowered.compile()
    np.testing.assert_array_equal(compiled({"w": X}, X)["y"], X**3)
    analysis = compiled.memory_analysis()
    assert (analysis.argument_size_in_bytes, analysis.output_size_in_bytes) == (32, 16)
    assert analysis.peak_memory_in_bytes >= 48
    with pytest.raises(TypeError, match=r"given float32\[3\], expected float32\[4\]"):
        compiled({"w": X}, X[:3])
    with pytest.raises(TypeError, match="found the arguments"):
        compiled({"v": X}, X)


def test_donate_argnames():
    step = ferry.jit(lambda state, x: state + x, donate_argnames="state")
    for call in (lambda a, b: step(a, b), lambda a, b: step(x=b, state=a)):
        state, x = ferry.device_put((X, X))
        np.testing.assert_array_equal(call(state, x), 2 * X)
        assert (state.is_deleted(), x.is_deleted()) == (True, False)


def test_debug_nans_and_infs():
    divide = ferry.jit(lambda x, y: (1, (x / y).astype(jnp.bfloat16)))
    divide(0.0, 0.0)
    with jax.debug_nans(True):
        divide(1.0, 0.0)
        with pytest.raises(FloatingPointError, match=r"\(nan\) .*jit\(<lambda>\), in result 1"):
            divide(0.0, 0.0)
    with jax.debug_infs(True), pytest.raises(FloatingPointError, match=r"\(inf\)"):
        divide(1.0, 0.0)


def test_limits_as_people_write_them():
    for size in (5e9, 0.9 * 2**30, "5G", np.int64(1 << 20)):
        assert ferry.jit(jnp.sum, device_memory_limit=size, host_memory_limit=0)(X).item() == 6
    with pytest.raises(ferry.OutOfMemoryError, match="0 B of host memory"):
        ferry.jit(lambda x: x, out_shardings="pinned_host", host_memory_limit=0)(X)
    for size in (0, 0.9, 23.5, -1, float("nan"), float("inf")):
        with pytest.raises(ValueError, match="expected a positive size"):
            ferry.jit(jnp.sum, device_memory_limit=size)(X)


@pytest.mark.parametrize("producer", [OnlyDlpack, BeforeVersions])
@pytest.mark.parametrize(("wide", "narrow"), [("i8", "i4"), ("f8", "f4")])
def test_wide_dlpack_arguments_are_narrowed(producer, wide, narrow):
    table = np.arange(6, dtype=wide).reshape(2, 3)
    for array in (table, table.T):
        result = ferry.jit(lambda x: x * 2)(producer(array))
        assert result.dtype == narrow
        np.testing.assert_array_equal(result, array * 2)


def test_a_read_only_dlpack_argument():
    frozen = X.copy()
    frozen.flags.writeable = False
    np.testing.assert_array_equal(
        ferry.jit(lambda x: x + 1, donate_argnums=0)(OnlyDlpack(frozen)), X + 1
    )
    np.testing.assert_array_equal(frozen, X)
