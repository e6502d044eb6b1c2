"""The Python package of 0.1: each call that it accepted is still accepted."""

import dataclasses
import inspect
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import ferry


def jit(
    function: Any,
    /,
    *,
    in_shardings: Any = None,
    out_shardings: Any = None,
    donate_argnums: Any = (),
    static_argnums: Any = (),
    static_argnames: Any = (),
    **options: Any,
) -> None:
    """Too long for a lambda."""


SIGNATURES: dict[str, Callable[..., None]] = {
    "jit": jit,
    "compile": lambda hlo, *, name="<hlo>", **options: None,
    "device_put": lambda tree, sharding="device", *, device=None: None,
    "get_device": lambda platform=None, ordinal=0: None,
    "ArraySpec": lambda shape, dtype, memory_kind: None,
    "Array": lambda handle, spec, device: None,
    "Array.__array__": lambda self, dtype=None, copy=None: None,
    "Array.__dlpack__": lambda self, *, stream=None, max_version=None, dl_device=None, copy=None: (
        None
    ),
    "Device": lambda platform, ordinal: None,
    "Executable": lambda hlo, name, options, resident_argument_bytes=0: None,
    "Executable.__call__": lambda self, *arguments: None,
    "Executable.report": lambda self: None,
    "Executable.stats": lambda self: None,
    "JitFunction": lambda function, shardings, static, donate_argnums, options: None,
    "JitFunction.__call__": lambda self, *args, **kwargs: None,
    "JitFunction.compile": lambda self, *args, **kwargs: None,
    "JitFunction.report": lambda self: None,
    "JitFunction.stats": lambda self: None,
}


def described(parameter: inspect.Parameter) -> tuple[Any, ...]:
    return parameter.name, parameter.kind, parameter.default


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name: str) -> None:
    released = inspect.signature(SIGNATURES[name]).parameters
    current = inspect.signature(operator.attrgetter(name)(ferry)).parameters
    kept = [it for it in current.values() if it.name in released]
    assert list(map(described, kept)) == list(map(described, released.values()))
    for position, it in enumerate(current.values()):
        if it.name not in released:
            assert it.default is not it.empty
            assert it.kind == it.KEYWORD_ONLY or position >= len(released)


def test_names_and_fields() -> None:
    classes = {"CompileOptions", "Error", "OutOfMemoryError", "Statistics"}
    assert classes | {it for it in SIGNATURES if "." not in it} <= set(ferry.__all__)
    assert issubclass(ferry.OutOfMemoryError, ferry.Error) and issubclass(ferry.Error, RuntimeError)
    # It is a tuple, so one more field would break unpacking it.
    assert ferry.Statistics._fields == (
        "device_peak_bytes",
        "host_peak_bytes",
        "h2d_bytes",
        "d2h_bytes",
        "host_compute_calls",
    )
    spec = ferry.ArraySpec((2,), np.dtype(np.float32), "device")
    assert dataclasses.astuple(spec) == ((2,), np.float32, "device")


def test_options_and_attributes(tmp_path: Path) -> None:
    device = ferry.get_device("host")
    assert (device.platform, device.name, device.ordinal, device.is_gpu) == (
        "host",
        "CPU",
        0,
        False,
    )
    double = ferry.jit(
        lambda x: 2 * x,
        out_shardings="pinned_host",
        device=device,
        device_memory_limit="1MiB",
        host_memory_limit=2**20,
        exact_f32=True,
        cache_dir=tmp_path,
    )
    x = np.ones(1, np.float32)
    y, executable = double(x), double.compile(x)
    assert executable.device is y.device is device
    assert executable.parameters == (ferry.ArraySpec((1,), x.dtype, "device"),)
    assert executable.results == (y.spec,) == (ferry.ArraySpec((1,), x.dtype, "pinned_host"),)
    assert (y.shape, y.dtype, y.ndim, y.size, y.nbytes) == ((1,), np.float32, 1, 1, 4)
    assert (y.memory_kind, y.is_deleted(), y.block_until_ready() is y) == (
        "pinned_host",
        False,
        True,
    )
    assert (y.item(), float(y), int(y), bool(y)) == (2, 2, 2, True)
    assert np.from_dlpack(y).ctypes.data == y.unsafe_buffer_pointer()
    assert double.stats() == executable.stats() and double.report() == executable.report()
