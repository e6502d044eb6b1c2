"""Operations that XLA's own modules use and JAX seldom emits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hlo_tools import PLATFORMS, run, tool

import ferry

EPSILON = 0.01
DRAWS = """
body {
  state = (s32[], TYPE[3,20000]) parameter(0)
  a = TYPE[] constant(FIRST)
  b = TYPE[] constant(SECOND)
  row = TYPE[1,20000] rng(a, b), distribution=KIND
  rows = dynamic-update-slice(state#1, row, state#0, s32[] constant(0))
  next = tuple(add(state#0, s32[] constant(1)), rows)
}
ENTRY main {
  a = TYPE[] constant(FIRST)
  b = TYPE[] constant(SECOND)
  first = TYPE[3,20000] rng(a, b), distribution=KIND
  loop = while(tuple(s32[] constant(1), first)), body=body, condition={
    state = (s32[], TYPE[3,20000]) parameter(0)
    more = compare(state#0, s32[] constant(3)), direction=LT
  }
  ROOT all = f32[3,20000] convert(loop#1)
}"""


def draws(kind, type, first, second):
    text = DRAWS.replace("KIND", f"rng_{kind}").replace("TYPE", type)
    return text.replace("FIRST", str(first)).replace("SECOND", str(second))


def normalize(x, scale, offset):
    mean, variance = x.mean((0, 2)), x.var((0, 2))
    y = (x - mean[:, None]) / jnp.sqrt(variance[:, None] + EPSILON)
    return y * scale[:, None] + offset[:, None], (mean, variance)


@pytest.mark.parametrize("platform", [*PLATFORMS, "reference"])
@pytest.mark.parametrize("space", ["", "{2,1,0:S(5)}"])
def test_batch_norm(tmp_path, platform, space):
    random = np.random.default_rng(0)
    x, dy = (random.normal(mean, 2, (4, 3, 5)).astype("f4") for mean in (3, 0))
    scale, offset = random.normal(size=(2, 3)).astype("f4")
    attributes = f"epsilon={EPSILON}, feature_index=1"
    text = f"""main {{
      x = f32[4,3,5]{space} parameter(0)
      scale = f32[3] parameter(1)
      offset = f32[3] parameter(2)
      dy = f32[4,3,5] parameter(3)
      t = batch-norm-training(x, scale, offset), {attributes}
      i = batch-norm-inference(dy, scale, offset, t#1, t#2), {attributes}
      g = batch-norm-grad(x, scale, t#1, t#2, dy), {attributes}
      all = tuple(t, i, g)
    }}"""
    y, pull_back, (mean, variance) = jax.vjp(normalize, x, scale, offset, has_aux=True)
    gain = scale / np.sqrt(variance + EPSILON)
    inferred = (dy - mean[:, None]) * gain[:, None] + offset[:, None]
    found = run(tmp_path, text, [x, scale, offset, dy], f"--platform={platform}")
    for got, want in zip(found, [y, mean, variance, inferred, *pull_back(dy)], strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize(
    ("kind", "type", "first", "second", "mean", "deviation"),
    [
        ("uniform", "f32", -1, 3, 1, 4 / 12**0.5),
        ("uniform", "bf16", 0, 1, 0.5, 1 / 12**0.5),
        ("uniform", "s32", -2, 4, 0.5, (35 / 12) ** 0.5),
        ("uniform", "pred", "false", "true", 0.5, 0.5),
        ("normal", "f32", 5, 2, 5, 2),
        ("normal", "f64", -1, 0.5, -1, 0.5),
    ],
)
def test_rng(tmp_path, platform, kind, type, first, second, mean, deviation):
    (rows,) = run(
        tmp_path, draws(kind, type, first, second), [], f"--platform={platform}", "--check"
    )
    assert rows.mean() == pytest.approx(mean, abs=0.02 * deviation)
    assert rows.std() == pytest.approx(deviation, rel=0.02)
    assert np.abs(np.corrcoef(rows) - np.eye(3)).max() < 0.03
    if kind == "uniform" and type != "pred":
        assert first <= rows.min() < rows.max() < second


def test_each_run_draws_afresh():
    draw = ferry.jit(lambda: jax.lax.rng_uniform(np.float32(0), np.float32(1), (100,)))
    assert len({*np.asarray(draw()), *np.asarray(draw())}) == 200


def test_the_counter_is_read_in_the_order_of_the_text():
    text = """main {
      a = u64[2] rng-get-and-update-state(), delta=5
      unused = u64[2] rng-get-and-update-state(), delta=2
      b = u64[2] rng-get-and-update-state(), delta=1
      all = concatenate(b, a), dimensions={0}
    }"""
    assert "{7, 0, 0, 0}" in tool("ferry-run", "-", "--check", text=text).stdout
