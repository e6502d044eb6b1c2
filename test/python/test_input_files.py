"""Arguments in files as users save them, and StableHLO as JAX prints it."""

import re

import jax
import ml_dtypes
import numpy as np
import pytest
from hlo_tools import hlo_of, run, stats, tool
from safetensors.numpy import save_file

X, W, B = (np.arange(4, dtype=np.float32) * it + 1 for it in (1, 10, 100))


def model(params, x, rate):
    return (x * params["layers"][0]["w"] - params["b"]) * rate


MODEL = hlo_of(model, {"b": B, "layers": [{"w": W}]}, X, np.float32(0.5))
EXPECTED = model({"b": B, "layers": [{"w": W}]}, X, 0.5)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(*files, text=MODEL):
        inputs = [f"--inputs={it}" for it in files]
        done = tool("ferry-run", "-", "--platform=host", *inputs, "--outputs=out.npz", text=text)
        if done.returncode != 0:
            assert done.returncode == 1
            return done.stderr
        with np.load("out.npz") as results:
            return results["arr_0"].tolist()

    return load


@pytest.mark.parametrize(
    ("positional", "named"),
    [
        ((B, W, X, 0.5), {}),
        ((), {"rate": 0.5, "x": X, "params['layers'][0]['w']": W, "params['b']": B}),
        ((), {"x": X, "params/layers/0/w": W, "rate": 0.5, "params.b": B}),
        ((), {"x": X, "w": W, "b": B, "rate": 0.5, "unused": X}),
        ((), {"first": B, "second": W, "x": X, "fourth": 0.5}),
        ((B, W), {"rate": 0.5, "x": X}),
        ((), {"learning": 0.5, "x": X, "w": W, "b": B}),
    ],
)
def test_npz(load, positional, named):
    np.savez("in.npz", *positional, **named)
    assert load("in.npz") == EXPECTED.tolist()


def test_npy_and_shards(load):
    for name, value in {"x": X, "rate": 0.5, "one": B, "two": W, "three": X}.items():
        np.save(name, value)
    assert load("one.npy", "two.npy", "three.npy", "rate.npy") == EXPECTED.tolist()
    save_file({"layers.0.w": W}, "a.safetensors", metadata={"format": "np"})
    save_file({"b": B}, "b.safetensors")
    assert load("x.npy", "a.safetensors", "rate.npy", "b.safetensors") == EXPECTED.tolist()


def test_a_whole_archive_replaces_earlier_files(load):
    np.savez("old.npz", X, X, X, 1)
    np.savez("new.npz", B, W, X, 0.5)
    assert load("old.npz", "new.npz") == EXPECTED.tolist()


def test_safetensors_keep_their_types(load):
    text = "main { a = bf16[4] parameter(0) b = f32[4] convert(a) }"
    save_file({"anything": X.astype(ml_dtypes.bfloat16)}, "in.safetensors")
    assert load("in.safetensors", text=text) == X.tolist()
    assert "is bf16[4], expected f32[4]" in load(
        "in.safetensors", text="main { anything = f32[4] parameter(0) }"
    )


def test_an_ambiguous_match_names_both_sides(load):
    save_file({"p": B, "q": W, "x": X, "rate": np.array(0.5)}, "in.safetensors")
    assert re.search(
        r"ambiguous.*\n  arrays: 'p' f32\[4\], 'q' f32\[4\]\n"
        r"  wanted: parameter 0 .*, parameter 1 ",
        load("in.safetensors"),
    )
    np.savez("out_of_order.npz", x=X, p=B, q=W, rate=0.5)
    assert "ambiguous" in load("out_of_order.npz")
    np.savez("twice.npz", w=W, b=B)
    twins = "main { a.w = f32[4] parameter(0) b.w = f32[4] parameter(1) }"
    assert re.search("ambiguous\n.* 'w' .*\n.*'a.w'.*'b.w'", load("twice.npz", text=twins))
    np.savez("few.npz", x=X, b=B)
    assert re.search(
        "found 2 arrays, expected 4.*\n.*none\n.*parameter 1 .*parameter 3 ", load("few.npz")
    )


@pytest.mark.parametrize(
    ("kind", "value", "result"),
    [
        ("f32", 0.1, float(np.float32(0.1))),
        ("f32", 3, 3),
        ("s32", 7.0, 7),
        ("pred", 1, True),
        ("s32", 0.5, "is 0.5, which s32 cannot hold"),
        ("u8", 256, "is 256, which u8 cannot hold"),
        ("f16", 1e9, "is 1e+09, which f16 cannot hold"),
    ],
)
def test_scalars_are_converted_if_nothing_is_lost(load, kind, value, result):
    np.savez("in.npz", value)
    found = load("in.npz", text=f"main {{ x = {kind}[] parameter(0) }}")
    assert result in found if isinstance(result, str) else found == result


def test_damaged_files_are_refused(load, tmp_path):
    save_file({"x": X}, "in.safetensors")
    np.save("in.npy", X)
    for name in ("in.safetensors", "in.npy"):
        whole = (tmp_path / name).read_bytes()
        for length in (0, 5, 8, 20, len(whole) - 1):
            (tmp_path / name).write_bytes(whole[:length])
            assert f"error: {name}: " in load(name, text="main { x = f32[4] parameter(0) }")


def test_stablehlo(tmp_path):
    host = jax.sharding.SingleDeviceSharding(jax.devices()[0], memory_kind="pinned_host")
    row = jax.jit(
        lambda table: jax.device_put(table[1], jax.memory.Space.Device) * 2, in_shardings=host
    )
    table = np.stack([X, W, B])
    stablehlo = row.trace(table).lower(lowering_platforms=("cuda",)).as_text()
    assert "ferry-import FILE > module.hlo" in tool("ferry-run", "-", text=stablehlo).stderr

    command = ("python", "-c", "import ferry._tools; ferry._tools.convert()", "-")
    text = tool(*command, text="\ufeff" + stablehlo.replace("\n", "\r\n")).stdout
    np.testing.assert_array_equal(run(tmp_path, text, [table])[0], W * 2)
    assert stats(text)["h2d_bytes"] == W.nbytes

    refusal = tool(*command, text=stablehlo.replace("stablehlo.multiply", "stablehlo.frob"))
    assert refusal.returncode == 1
    assert re.search(r"error: .*\n.*:\d+:\d+.*stablehlo.frob", refusal.stderr)
