"""The scripts of examples/jax, unchanged, beside JAX's CPU back end."""

from pathlib import Path

import numpy as np
import pytest
from plugin_tools import python

SCRIPTS = Path(__file__).parents[2] / "examples/jax"
SHORT = {
    "flax_transformer": ["--layers=2", "--width=192"],
    "equinox_classifier": ["--width=512"],
    "diffrax_neural_ode": ["--width=128", "--depth=2"],
}


def train(name, **variables):
    """Gives the losses, and on Ferry the most that the device held."""
    code = f"""
        import jax, runpy, sys
        sys.argv += ["--steps=2", *{SHORT[name]}]
        runpy.run_path({str(SCRIPTS / f"{name}.py")!r}, run_name="__main__")
        print("peak", (jax.devices()[0].memory_stats() or {{}}).get("peak_bytes_in_use", 0))
    """
    output = python(code, FERRY_EXACT_F32=1, **variables).stdout
    *losses, peak = (float(line.split()[1]) for line in output.splitlines())
    return losses, int(peak)


@pytest.mark.parametrize("name", SHORT)
def test_losses(name):
    expected, _ = train(name, JAX_PLATFORMS="cpu")
    assert len(expected) == 4 and expected[-1] < expected[0]
    unlimited, needed = train(name)
    limited, peak = train(name, FERRY_DEVICE_MEMORY_LIMIT=needed // 3)
    assert 0 < peak <= needed // 3
    np.testing.assert_allclose([unlimited, limited], [expected] * 2, rtol=1e-4)
