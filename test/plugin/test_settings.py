"""Choosing the plugin, its variables and compiler options, and keeping what it compiles."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import serialize_executable
from plugin_tools import LIMIT, MIB, python

SHOW = "import jax; print(jax.default_backend(), jax.devices()[0].memory_stats()['bytes_limit'])"


@pytest.mark.parametrize("platforms", ["", "cpu"])
def test_a_script_that_does_not_ask_loads_nothing(platforms):
    code = "import jax, sys; print(jax.default_backend(), 'ferry' in sys.modules)"
    backend, is_loaded = python(code, JAX_PLATFORMS=platforms).stdout.split()
    assert backend != "ferry" and is_loaded == "False"


@pytest.mark.parametrize(
    ("code", "variables"),
    [
        ("jax.config.update('jax_platforms', 'ferry'); device = jax.devices()[0]", {}),
        ("device = jax.devices('ferry')[0]", {"JAX_PLATFORMS": "cpu,ferry"}),
        ("device = jax.devices()[0]", {"JAX_PLATFORM_NAME": "ferry"}),
    ],
)
def test_other_ways_to_ask(code, variables):
    code = f"import jax; {code}; print(jax.jit(abs)(jax.device_put(-2, device)).device.platform)"
    assert python(code, **{"JAX_PLATFORMS": "", **variables}).stdout == "ferry\n"


def test_a_limit_with_spaces():
    assert python(SHOW, FERRY_DEVICE_MEMORY_LIMIT=" 1.5 GiB\r").stdout == f"ferry {3 << 29}\n"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FERRY_DEVICE_MEMORY_LIMIT", "lots"),
        ("FERRY_DEVICE_MEMORY_LIMIT", "0"),
        ("FERRY_PLATFORM", "tpu"),
    ],
)
def test_a_bad_variable_is_named(name, value):
    done = python(SHOW, check=False, **{name: value})
    assert done.returncode == 1 and f"{name} is '{value}', expected" in done.stderr


def test_the_simt_platform():
    code = """
        import jax, jax.numpy as jnp
        x = jnp.arange(6.0).reshape(2, 3)
        u, s, vt = jnp.linalg.svd(x, full_matrices=False)
        print(x.device.device_kind, jnp.allclose(u * s @ vt, x, atol=1e-5))
    """
    assert python(code, FERRY_PLATFORM="simt").stdout == "CPU emulating a GPU of 32 lanes True\n"


def peak_with(**options):
    shape = jax.ShapeDtypeStruct((64, MIB // 16), jnp.float32)
    compiled = jax.jit(jnp.tanh, compiler_options=options).lower(shape).compile()
    return compiled.memory_analysis().peak_memory_in_bytes


def test_compiler_options_lower_the_limits():
    assert peak_with(device_memory_limit="2MiB") <= 2 * MIB
    assert peak_with(ferry_device_memory_limit=MIB) <= MIB
    assert peak_with(device_memory_limit=5e9, xla_gpu_autotune_level=0) <= LIMIT
    with pytest.raises(jax.errors.JaxRuntimeError, match="does not fit"):
        peak_with(host_memory_limit=0)
    with pytest.raises(jax.errors.JaxRuntimeError, match="unknown option 'device_limit'"):
        peak_with(device_limit=1)


def test_serialized_executables():
    compiled = jax.jit(lambda x: x + 1, donate_argnums=0).lower(jnp.ones(4)).compile()
    payload, *trees = serialize_executable.serialize(compiled)
    x = jnp.ones(4)
    assert serialize_executable.deserialize_and_load(payload, *trees)(x).tolist() == [2] * 4
    assert x.is_deleted()
    at = payload.index(b"FERRY") + 100
    damaged = payload[:at] + bytes([payload[at] ^ 1]) + payload[at + 1 :]
    with pytest.raises(jax.errors.JaxRuntimeError, match="damaged: its checksum is wrong"):
        serialize_executable.deserialize_and_load(damaged, *trees)


def test_the_persistent_cache(tmp_path):
    code = """
        import jax, numpy as np
        hits = []
        jax.monitoring.register_event_listener(lambda it, **_: hits.append(it.endswith("_hits")))
        print(np.asarray(jax.jit(lambda x: x + 1)(np.ones(1 << 20, np.int32))).sum(), sum(hits))
    """

    def hits(limit):
        total, count = python(
            code,
            FERRY_DEVICE_MEMORY_LIMIT=limit,
            JAX_COMPILATION_CACHE_DIR=tmp_path,
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0,
        ).stdout.split()
        assert int(total) == 2 << 20
        return int(count)

    assert [hits("2MiB"), hits("2MiB"), hits("3MiB")] == [0, 1, 0]
    for entry in tmp_path.iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    assert hits("2MiB") == 0


def test_a_callback_of_another_process_is_refused(tmp_path):
    code = f"""
        import jax, pathlib, pickle, jax.experimental.serialize_executable as saving
        compiled = jax.jit(lambda x: jax.pure_callback(abs, x, x)).lower(1.0).compile()
        executable = compiled.runtime_executable()
        pathlib.Path({str(tmp_path / "saved")!r}).write_bytes(executable.serialize())
    """
    python(code)
    device = jax.devices()[0]
    loaded = device.client.deserialize_executable((tmp_path / "saved").read_bytes(), [device], None)
    with pytest.raises(jax.errors.JaxRuntimeError, match="of the process that compiled it"):
        np.asarray(loaded.execute([jnp.float32(1)])[0])
