"""Programs whose state is larger than the device and the host together."""

import json
import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hlo_tools import TOOLS, hlo_of, tool
from safetensors.numpy import save_file

import ferry

MIB = 1 << 20
PLATFORM = os.environ.get("FERRY_PLATFORM", "host")
LIMITS = {"device": PLATFORM, "device_memory_limit": 6 * MIB, "host_memory_limit": 2 * MIB}
FLAGS = [f"--platform={PLATFORM}", "--device-memory-limit=6MiB", "--host-memory-limit=2MiB"]
OPTIMIZER = optax.adam(1e-2)


def loss(layers, x):
    for w in layers:
        x = x + jnp.tanh(x @ w)
    return jnp.mean(x * x)


def train(layers, state, x):
    value, gradients = jax.value_and_grad(loss)(layers, x)
    updates, state = OPTIMIZER.update(gradients, state)
    return optax.apply_updates(layers, updates), state, value


def infer(stack, x):
    return jax.lax.scan(lambda x, w: (x + jnp.tanh(x @ w), None), x, stack)[0]


def weights(count=24, width=384):
    rng = np.random.default_rng(0)
    return [rng.standard_normal((width, width), np.float32) / width for _ in range(count)]


def training_text(count, width):
    layers = [jax.ShapeDtypeStruct((width, width), "f4")] * count
    x = jax.ShapeDtypeStruct((8, width), "f4")
    return hlo_of(train, layers, jax.eval_shape(OPTIMIZER.init, layers), x, donate_argnums=(0, 1))


@pytest.fixture
def spill(tmp_path):
    folder = tmp_path / "spill é"
    folder.mkdir()
    yield folder
    assert not list(folder.iterdir())


@pytest.fixture
def checkpoint(tmp_path):
    """Three shards, and their index."""
    folder, where = tmp_path / "model", {}
    folder.mkdir()
    layers = {f"layers.{i}": it for i, it in enumerate(weights())}
    for shard in range(3):
        name = f"model-{shard + 1:05}-of-00003.safetensors"
        part = dict(list(layers.items())[shard::3])
        save_file(part, folder / name)
        where |= dict.fromkeys(part, name)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": where}))
    return folder


def contents(folder):
    return {it.name: (it.stat().st_mtime_ns, it.read_bytes()) for it in folder.iterdir()}


def layers_of(checkpoint):
    arrays = ferry.open_safetensors(checkpoint, device=PLATFORM)
    return [arrays[f"layers.{i}"] for i in range(len(arrays))]


X = np.ones((8, 384), np.float32)


def assert_close(found, expected):
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(np.asarray(a), np.asarray(b), rtol=1e-5, atol=1e-6)


def resident_bytes(command):
    """Through a small process, since a child starts with its parent's peak."""
    script = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(usage.ru_maxrss)
sys.exit(status > 0)
"""
    return 1024 * int(subprocess.check_output([sys.executable, "-c", script, *command]))


def test_state_of_many_times_the_limits_stays_out_of_memory(tmp_path, spill):
    (tmp_path / "step.hlo").write_text(training_text(48, 1024))  # 576 MiB
    command = [TOOLS / "ferry-run", tmp_path / "step.hlo", "--platform=host"]
    limits = ["--device-memory-limit=64MiB", "--host-memory-limit=32MiB"]
    limited = [*command, *limits, f"--spill-directory={spill}", f"--outputs={tmp_path}/spilled.npz"]
    most = (64 + 32 + 300) * MIB
    assert resident_bytes([*limited, "--random-inputs", f"--stats={tmp_path}/stats.json"]) <= most

    # The same plan without the disk gives the same bits. Its tiles may reorder sums.
    plan = json.loads((tmp_path / "stats.json").read_text())["plan"]
    del plan["disk"]
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    compared = [*command, "--random-inputs", f"--expect={tmp_path}/spilled.npz"]
    subprocess.run([*compared, f"--plan={tmp_path}/plan.json", "--rtol=0", "--atol=0"], check=True)
    subprocess.run([*compared, "--rtol=1e-6", "--atol=1e-7"], check=True)

    with np.load(tmp_path / "spilled.npz") as spilled:
        np.savez(tmp_path / "next.npz", *list(spilled.values())[:-1], np.ones((8, 1024), "f4"))
    assert resident_bytes([*limited, f"--inputs={tmp_path}/next.npz"]) <= most
    for file in tmp_path.glob("*.npz"):
        file.unlink()


def test_training_from_a_checkpoint_leaves_its_files_alone(checkpoint, spill):
    before = contents(checkpoint)
    limited = ferry.jit(train, donate_argnums=(0, 1), spill_directory=spill, **LIMITS)
    free = ferry.jit(train, device=PLATFORM)
    ours = layers_of(checkpoint), OPTIMIZER.init(weights())
    theirs = weights(), OPTIMIZER.init(weights())
    for _ in range(3):
        *ours, value = limited(*ours, X)
        *theirs, expected = free(*theirs, X)
        assert_close(value, expected)
    assert_close(ours, theirs)
    statistics = limited.stats()
    on_disk = sum(it.nbytes for it in jax.tree.leaves(ours) if it.memory_kind == "disk")
    assert 32 * MIB < on_disk <= statistics.disk_write_bytes <= statistics.disk_read_bytes
    assert statistics.host_peak_bytes <= 2 * MIB
    assert len(statistics) == 5  # Callers unpack five, so the disk's counts are not among them.
    assert "written a step" in limited.report()
    assert contents(checkpoint) == before


def test_weights_stream_from_their_shards_with_nowhere_to_write(checkpoint):
    stack = ferry.stack(layers_of(checkpoint))
    limited = ferry.jit(infer, disk_limit="1GiB", **LIMITS)
    expected = ferry.jit(infer, device=PLATFORM)(np.stack(weights()), X)
    assert_close(limited(stack, X), expected)
    assert (limited.stats().disk_read_bytes, limited.stats().disk_write_bytes) == (stack.nbytes, 0)
    # A function with room takes it into memory. It comes back to its files.
    assert_close(ferry.jit(infer, device=PLATFORM)(stack, X), expected)
    assert stack.memory_kind == "device"
    assert_close(limited(stack, X), expected)
    assert stack.memory_kind == "disk"
    with pytest.raises(ferry.Error, match="needs a spill directory"):
        limited(np.stack(weights()), X)
    with pytest.raises(BufferError, match="on the disk"):
        np.from_dlpack(stack)


@pytest.mark.parametrize("name", ["", "model.safetensors.index.json"])
def test_the_tool_streams_them_too(checkpoint, tmp_path, name):
    text = ferry.jit(loss).lower(weights(), X).as_text()
    np.save(tmp_path / "x.npy", X)
    inputs = [f"--inputs={checkpoint / name}", f"--inputs={tmp_path / 'x.npy'}"]
    done = tool(
        "ferry-run",
        "-",
        *FLAGS,
        *inputs,
        "--disk-limit=1GiB",
        "--check",
        "--exact-f32",
        "--stats=-",
        text=text,
    )
    assert done.returncode == 0, done.stderr
    assert '"disk_write_bytes": 0' in done.stdout
    assert '"disk_read_bytes": 0' not in done.stdout


def test_a_shard_that_is_cut_short_fails_only_that_run(checkpoint):
    limited = ferry.jit(infer, disk_limit="1GiB", **LIMITS)
    stack = ferry.stack(layers_of(checkpoint))
    expected = limited(stack, X)
    shard = checkpoint / "model-00002-of-00003.safetensors"
    whole = shard.read_bytes()
    os.truncate(shard, 1000)
    with pytest.raises(ferry.Error, match=f"cannot read '{shard}': it ends before byte"):
        limited(stack, X)
    with pytest.raises(ferry.Error, match=f"{shard}: not a safetensors file: it ends before"):
        layers_of(checkpoint)
    shard.write_bytes(whole)
    assert_close(limited(ferry.stack(layers_of(checkpoint)), X), expected)


@pytest.mark.parametrize("number", [4.5, 1e49, -4, True])
@pytest.mark.parametrize("field", ["data_offsets", "shape"])
def test_a_headers_numbers_must_be_whole(tmp_path, field, number):
    entry = {"dtype": "U8", "shape": [1, 4], "data_offsets": [0, 4]}
    entry[field][1] = number
    header = json.dumps({"a": entry}).encode()
    path = tmp_path / "a.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(4))
    with pytest.raises(ferry.Error, match=f"the {field} of 'a' should be a list of whole numbers"):
        ferry.open_safetensors(path)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ({"weight_map": {"a": "gone.safetensors"}}, "gone.safetensors': No such file"),
        ({"weight_map": {"a": "model-00001-of-00003.safetensors"}}, "lacks 'a'"),
        ({"weight_map": {"a": "sub/../../secret"}}, "outside the folder"),
        ({"weight_map": {"a": 1}}, "not a safetensors index"),
        ([], "not a safetensors index"),
    ],
)
def test_a_bad_index(checkpoint, index, message):
    (checkpoint / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(ferry.Error, match=message):
        ferry.open_safetensors(checkpoint)


def test_a_folder_with_no_index_and_what_cannot_be_stacked(checkpoint):
    (checkpoint / "model.safetensors.index.json").unlink()
    assert_close(layers_of(checkpoint), weights())
    save_file({"other": np.zeros(3, "f2")}, checkpoint / "more.safetensors")
    arrays = ferry.open_safetensors(checkpoint)
    with pytest.raises(ferry.Error, match=r"array 1 is f16\[3\], but the first is f32"):
        ferry.stack([arrays["layers.0"], arrays["other"]])
    with pytest.raises(TypeError, match="array 0 is not from open_safetensors"):
        ferry.stack([X])
    save_file({"other": np.zeros(3, "f2")}, checkpoint / "again.safetensors")
    with pytest.raises(ferry.Error, match="'other' is in another file too"):
        ferry.open_safetensors(checkpoint)


def test_a_jax_array_is_written_once_and_a_saved_executable_needs_a_directory(tmp_path, spill):
    stack = jnp.stack(weights())
    limited = ferry.jit(infer, spill_directory=spill, **LIMITS)
    expected = limited(stack, X)

    def written():
        return int(Path("/proc/self/io").read_text().split("write_bytes:")[1].split()[0])

    before = written()
    assert_close(limited(stack, X), expected)
    assert written() - before < stack.nbytes / 2
    limited.compile(stack, X).save(tmp_path / "saved")
    assert_close(
        ferry.load(tmp_path / "saved", device=PLATFORM, spill_directory=spill)(stack, X), expected
    )
    with pytest.raises(ferry.Error, match="spill directory"):
        ferry.load(tmp_path / "saved", device=PLATFORM)(np.asarray(stack), X)


def test_a_full_disk_is_named(spill):
    flags = ["-", *FLAGS, "--random-inputs", f"--spill-directory={spill}"]
    done = tool("ferry-run", *flags, text=training_text(24, 384), limits="-f 4096")
    assert done.returncode == 1
    assert f"for the spill file in '{spill}': File too large" in done.stderr


@pytest.mark.parametrize(
    "what", ["io_uring", "aio", "O_DIRECT", "O_DIRECT,O_TMPFILE,fallocate,aio"]
)
def test_where_the_kernel_or_the_file_system_refuses(tmp_path, spill, what):
    text = training_text(24, 384)
    flags = ["-", *FLAGS, "--random-inputs", f"--spill-directory={spill}"]
    expected = tool("ferry-run", *flags, text=text)
    forbid = Path(__file__).parent / "Inputs/forbid.py"
    done = tool("python", forbid, what, TOOLS / "ferry-run", *flags, text=text)
    assert (done.returncode, done.stdout) == (0, expected.stdout), done.stderr


def test_the_spill_file_is_private_direct_and_gone_after_a_kill(tmp_path, spill):
    (tmp_path / "step.hlo").write_text(training_text(24, 384))
    flags = [*FLAGS, "--random-inputs", f"--spill-directory={spill}", "--repeat=100000"]
    with subprocess.Popen([TOOLS / "ferry-run", tmp_path / "step.hlo", *flags]) as process:
        try:
            while not (files := open_files_in(spill, process.pid)):
                assert process.poll() is None
                time.sleep(0.05)
            link, status = files[0]
            assert stat.S_IMODE(status.st_mode) == 0o600
            assert status.st_nlink == 0
            assert status.st_blocks * 512 >= status.st_size
            info = Path(f"/proc/{process.pid}/fdinfo/{link.name}").read_text()
            assert int(info.split("flags:")[1].split()[0], 8) & os.O_DIRECT
        finally:
            process.send_signal(signal.SIGKILL)


def open_files_in(folder, pid):
    """Those that have grown."""
    try:
        links = Path(f"/proc/{pid}/fd").iterdir()
        found = [(it, it.stat()) for it in links if it.readlink().parent == folder]
    except FileNotFoundError:  # One was closed meanwhile.
        return []
    return [it for it in found if it[1].st_size > 0]
