"""What `--emit=optimized` prints runs as the module that it came from does."""

import re
from pathlib import Path

import pytest
from hlo_tools import opt, stats, tool

CASES = Path(__file__).parents[1] / "programs/cases"
MODULES = sorted(CASES.glob("*/*/module.hlo"))
assert MODULES, f"there are no cases in {CASES}"  # pytest would only skip their test.
COUNTS = ("device_peak_bytes", "host_peak_bytes", "h2d_bytes", "d2h_bytes", "host_compute_calls")


def counts(text, *flags):
    found = stats(text, "--platform=host", *flags)
    return {it: found[it] for it in COUNTS}


def assert_right(text, module, *flags):
    files = [f"--inputs={module.parent}/inputs.npz", f"--expect={module.parent}/expected.npz"]
    done = tool("ferry-run", "-", *files, "--rtol=1e-3", "--atol=1e-4", *flags, text=text)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("module", MODULES, ids=lambda it: it.parent.name)
def test_placement_is_kept(module):
    optimized = opt(module.read_text(), "--emit=optimized")
    expected = counts(module.read_text())
    assert counts(optimized) == expected
    assert_right(optimized, module, "--platform=host")

    # As the first release printed it, or once it has been edited.
    unsealed, count = re.subn(r'ferry_optimized="[^"]*",?', "", optimized)
    assert count == 1
    found = counts(unsealed)
    assert [found[it] > 0 for it in COUNTS[1:]] == [expected[it] > 0 for it in COUNTS[1:]]
    assert_right(unsealed, module, "--platform=host")
    assert_right(optimized, module, "--platform=simt")


@pytest.mark.parametrize("attributes", ["{}", '{kept="1"}'])
def test_a_module_with_frontend_attributes_is_sealed(attributes):
    header, body = (CASES / "workloads/train_offload/module.hlo").read_text().split("\n", 1)
    text = f"{header}, frontend_attributes={attributes}\n{body}"
    optimized = opt(text, "--emit=optimized")
    assert "ferry_optimized=" in optimized
    assert opt(optimized, "--emit=optimized") == optimized


def test_a_plan_is_kept_and_a_smaller_limit_is_met():
    text = (CASES / "workloads/train/module.hlo").read_text()
    limit = counts(text)["device_peak_bytes"] // 2
    optimized = opt(text, "--emit=optimized", f"--device-memory-limit={limit}")
    planned = counts(text, f"--device-memory-limit={limit}")
    assert counts(optimized) == counts(optimized, f"--device-memory-limit={limit}") == planned
    less = planned["device_peak_bytes"] - 1
    assert counts(optimized, f"--device-memory-limit={less}")["device_peak_bytes"] <= less


@pytest.mark.parametrize("name", ["train_offload", "adam_on_host"])
def test_measured_peaks_agree_with_planned_ones(name):
    found = stats(
        (CASES / f"workloads/{name}/module.hlo").read_text(), "--platform=host", "--repeat=2"
    )
    for space in ("device", "host"):
        assert found[f"measured_{space}_peak_bytes"] == pytest.approx(
            found[f"{space}_peak_bytes"], rel=0.02
        )
