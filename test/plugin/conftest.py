"""These tests run plain JAX on Ferry, so they need a process of their own: `pytest test/plugin`."""

import gc
import os

import pytest
from plugin_tools import LIMIT

os.environ.update(JAX_PLATFORMS="ferry", FERRY_DEVICE_MEMORY_LIMIT=str(LIMIT))


@pytest.fixture(autouse=True)
def stays_within_the_limit():
    import jax

    yield
    gc.collect()
    statistics = jax.devices()[0].memory_stats()
    assert statistics["peak_bytes_in_use"] <= statistics["bytes_limit"] == LIMIT
    if "host" in repr(jax.devices()[0]):  # A GPU's pool rounds its blocks up.
        assert statistics["peak_pool_bytes"] <= LIMIT
