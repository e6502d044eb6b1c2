"""Planning with the figures and the sizes of a computer."""

import json
import re
from pathlib import Path

import pytest
from hlo_tools import opt, stats, tool

PROJECT = Path(__file__).parents[2]
STREAM = (PROJECT / "bench/hlo/stream_weights.hlo").read_text()
TRAIN = (PROJECT / "examples/demo/train.hlo").read_text()
GIB = 2**30


def predicted(text, *flags):
    return json.loads(opt(text, "--report-json=-", *flags))


def described(*flags, **variables):
    return json.loads(tool("ferry-opt", "--print-machine", *flags, **variables).stdout)


@pytest.mark.parametrize(
    ("name", "target", "gibibytes"),
    [
        ("A100", "sm_80", 80),
        ("l4", "sm_89", 24),
        ("RTX 3090", "sm_86", 24),
        ("rtx-4090", "sm_89", 24),
        ("5090", "sm_120", 32),
        ("h200", "sm_90a", 141),
        ("mi300x", "gfx942", 192),
    ],
)
def test_shipped_descriptions(tmp_path, name, target, gibibytes):
    machine = described(f"--machine={name}")
    assert machine["target"] == target
    assert "the vendor's figures" in machine["source"]
    assert 0.85 * gibibytes < machine["memory_bytes"] / GIB < gibibytes
    (tmp_path / "copy.json").write_text(json.dumps(machine))
    assert described(f"--machine={tmp_path}/copy.json") == machine


def test_each_target_has_its_own_figures():
    times = [
        predicted(STREAM, f"--target={it}")["predicted_ms"] for it in ("sm_90a", "sm_80", "sm_75")
    ]
    # The link bounds this program, and halves with each generation.
    assert times[1] / times[0] == pytest.approx(2, rel=0.2)
    assert times[2] / times[1] > 2
    assert predicted(STREAM, "--target=gfx908")["predicted_ms"] > times[1]


def test_a_file_changes_only_what_it_says(tmp_path):
    file = tmp_path / "mine.json"
    file.write_text(
        '\ufeff{"target": "sm_89", // x4\r\n "host_to_device_rate": 3e9, "memory_bytes": "11G"}'
    )
    changes = {
        "host_to_device_rate": 3e9,
        "memory_bytes": 11 * GIB,
        "name": "unnamed",
        "source": "not stated",
    }
    assert described(f"--machine={file}") == described("--target=sm_89") | changes
    report = predicted(STREAM, f"--machine={file}")
    assert report["predicted_ms"] == pytest.approx(report["h2d_bytes"] / 3e6, rel=0.05)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ('{"target": "sm_89", "duplex_rate": 12}', '"duplex_rate" is 12, expected .* in bytes'),
        ('{"target": "sm_89", "link": 1}', 'unknown key "link"'),
        ('{"target": "sm_89", "format_version": 2}', '"format_version" is 2, expected 1'),
        ('{"target": "sm_89", "memory_bytes": -1}', '"memory_bytes" is -1, expected'),
        ('{"target": "sm_1"}', "unknown target 'sm_1'"),
        ("{}", "key 'target' not found"),
        ("{", "line 1, column 2"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, contents, message):
    (tmp_path / "bad.json").write_text(contents)
    done = tool("ferry-opt", "--print-machine", f"--machine={tmp_path}/bad.json")
    assert done.returncode == 2
    assert re.search(f"bad.json: .*{message}", done.stderr)


def test_a_calibration_is_used_from_then_on(tmp_path):
    home = {"XDG_CONFIG_HOME": tmp_path}
    assert described(**home)["source"] == "Ferry's defaults"
    measured = json.loads(tool("ferry-run", "--platform=host", "--calibrate", **home).stdout)
    assert measured["arithmetic_rate"] > 0
    assert described(**home) == measured
    (file,) = (tmp_path / "ferry").iterdir()
    assert (
        f"measured by ferry-run --calibrate, in {file}"
        in tool("ferry-run", "--doctor", **home).stdout
    )

    file.write_text(json.dumps(measured | {"memory_rate": 1e6, "cache_rate": 1e6}))
    script = """import ferry
text = "main { x = f32[1000000] parameter(0) y = negate(x) }"
print(ferry.compile(text, device="host").report())"""
    assert re.search(r"\b(8\.00? s|8,?000(\.\d+)? ms)", tool("python", "-c", script, **home).stdout)

    file.write_text("{")
    done = tool("ferry-run", "-", "--platform=cpu", "--random-inputs", text=TRAIN, **home)
    assert done.returncode == 0
    assert f"ignoring the calibration: {file}" in done.stderr


def test_a_simulated_link_is_measured():
    done = tool("ferry-run", "--calibrate=-", "--simulate-link=0.5")
    # A copy may take longer than it is told to, but never less.
    assert json.loads(done.stdout)["host_to_device_rate"] <= 0.51e9


def test_one_memory_is_planned_as_one(tmp_path):
    free = stats(TRAIN, "--platform=host")["device_peak_bytes"]
    file = tmp_path / "small.json"
    file.write_text(json.dumps({"target": "host", "total_memory_bytes": free * 2 // 3}))
    fitted = stats(TRAIN, "--platform=host", FERRY_MACHINE=file)
    assert (
        fitted["measured_device_peak_bytes"] + fitted["measured_host_peak_bytes"] <= free * 2 // 3
    )

    file.write_text('{"target": "host", "total_memory_bytes": "1MiB"}')
    refusal = tool("ferry-opt", "-", "--emit=plan", f"--machine={file}", text=TRAIN).stderr
    assert "does not fit in 1.00 MiB" in refusal
    assert "it follows from the memory that this process may use" in refusal


def test_the_host_bounds_a_plan_too(tmp_path):
    train = (PROJECT / "bench/hlo/train.hlo").read_text()
    machine = {"target": "sm_90a", "memory_bytes": "3200MiB"}
    (tmp_path / "roomy.json").write_text(json.dumps(machine))
    (tmp_path / "tight.json").write_text(json.dumps(machine | {"host_memory_bytes": "16MiB"}))
    roomy, tight = (
        predicted(train, f"--machine={tmp_path}/{it}.json") for it in ("roomy", "tight")
    )
    assert tight["host_peak_bytes"] <= 16 << 20 < roomy["host_peak_bytes"]
    assert tight["device_peak_bytes"] <= 3200 << 20
