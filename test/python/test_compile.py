"""`ferry.compile`, arrays and DLPack."""

import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import ferry
from ferry import _arguments, _native

ACCUMULATE = """
HloModule accumulate, input_output_alias={ {}: (0, {}, may-alias) },
  entry_computation_layout={(f32[4]{0:S(5)}, f32[4]{0})->f32[4]{0:S(5)}}
ENTRY main {
  totals = f32[4] parameter(0)
  x = f32[4] parameter(1)
  fetched = f32[4] custom-call(totals), custom_call_target="MoveToDevice"
  sum = f32[4] add(fetched, x)
  ROOT stored = f32[4] custom-call(sum), custom_call_target="MoveToHost"
}"""
X = np.arange(4, dtype=np.float32)


def doubler(shape: str) -> str:
    return f"HloModule m\nENTRY e {{\n x = {shape} parameter(0)\n ROOT y = {shape} add(x, x)\n}}"


class OnlyDlpack:
    def __init__(self, array: np.ndarray) -> None:
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.fixture(scope="module")
def accumulate() -> ferry.Executable:
    return ferry.compile(ACCUMULATE)


def test_donation_updates_host_memory_in_place(accumulate: ferry.Executable) -> None:
    (first,) = accumulate(X, X)
    address = first.unsafe_buffer_pointer()
    first.__dlpack__()  # A capsule that nobody takes lets go of the memory.
    (second,) = accumulate(first, X)
    assert (second.memory_kind, second.unsafe_buffer_pointer()) == ("pinned_host", address)
    assert np.asarray(second).tolist() == [0, 3, 6, 9]
    assert X.tolist() == [0, 1, 2, 3]
    assert (accumulate.stats().h2d_bytes, accumulate.stats().d2h_bytes) == (16, 16)
    with pytest.raises(ferry.Error, match="parameter 0: the buffer was donated"):
        accumulate(first, X)


def test_rejected_call_donates_nothing(accumulate: ferry.Executable) -> None:
    (totals,) = accumulate(X, X)
    with pytest.raises(TypeError, match=r"parameter 1 is given float64\[4\], expected float32"):
        accumulate(totals, X.astype(np.float64))
    with pytest.raises(TypeError, match="found 1 arguments, expected 2"):
        accumulate(totals)
    assert not totals.is_deleted()


def test_dlpack_view_outlives_donation(accumulate: ferry.Executable) -> None:
    (totals,) = accumulate(X, X)
    view = np.from_dlpack(totals)
    assert view.ctypes.data == totals.unsafe_buffer_pointer()
    (later,) = accumulate(totals, totals)
    del totals
    gc.collect()
    assert (view.tolist(), np.asarray(later).tolist()) == ([0, 2, 4, 6], [0, 4, 8, 12])


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDlpack, jnp.asarray])
def test_takes_any_arrangement(wrap) -> None:
    double = ferry.compile(doubler("s32[2,3]"))
    numbers = np.arange(24, dtype=np.int32)
    for x in (numbers[1:7].reshape(2, 3), numbers[:6].reshape(3, 2).T, numbers[::-4].reshape(2, 3)):
        np.testing.assert_array_equal(double(wrap(x))[0], 2 * x)


@pytest.mark.parametrize("wrap", [np.asarray, jnp.asarray])
def test_bfloat16(wrap) -> None:
    (y,) = ferry.compile(doubler("bf16[4]"))(wrap(X.astype(ml_dtypes.bfloat16)))
    assert (y.dtype, np.asarray(y).tolist()) == (ml_dtypes.bfloat16, [0, 2, 4, 6])
    assert jnp.from_dlpack(ferry.device_put(y, "pinned_host")).tolist() == [0, 2, 4, 6]


def test_scalars_and_empty_arrays() -> None:
    assert float(ferry.compile(doubler("f32[]"))(1.25)[0]) == 2.5
    (empty,) = ferry.compile(doubler("f32[0,3]"))(np.zeros((0, 3), np.float32))
    assert np.asarray(empty).shape == (0, 3)


def test_errors_carry_the_diagnostic() -> None:
    with pytest.raises(ferry.Error, match=r"bad\.hlo:4:\d+: error: (.|\n)*\^"):
        ferry.compile(doubler("f32[]").replace("add", "odd"), name="bad.hlo")
    with pytest.raises(ferry.Error, match="unknown platform 'tpu'"):
        ferry.get_device("tpu")
    with pytest.raises(ferry.Error, match="'lots' is not a size"):
        ferry.compile(ACCUMULATE, device_memory_limit="lots")
    with pytest.raises(TypeError, match="unknown option 'limit'"):
        ferry.compile(ACCUMULATE, limit=1)
    with pytest.raises(ferry.OutOfMemoryError):
        ferry.compile(doubler("f32[4096]"), device_memory_limit="1KiB")(np.ones(4096, np.float32))


def test_warnings_are_pythons() -> None:
    arithmetic_on_host = ACCUMULATE.replace("add(fetched, x)", "add(totals, x)")
    with pytest.warns(UserWarning, match="warning: "):
        ferry.compile(arithmetic_on_host)


def test_threads_share_an_executable(accumulate: ferry.Executable) -> None:
    def count(step: int) -> list[float]:
        totals = np.zeros(4, np.float32)
        for _ in range(50):
            (totals,) = accumulate(totals, X * step)
        return np.asarray(totals).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [(X * 50 * step).tolist() for step in range(4)]


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDlpack])
def test_memory_on_the_same_device_is_borrowed(wrap) -> None:
    host = ferry.get_device("host")
    spec = ferry.ArraySpec(X.shape, X.dtype, "device")
    buffer = _arguments.to_buffer(_arguments.as_source(wrap(X), host), spec, host, borrow=True)
    assert _native.buffer_address(buffer) == X.ctypes.data


@pytest.mark.parametrize("compiles", [False, True])
def test_gil_is_released(compiles: bool) -> None:
    double = ferry.compile(doubler("f32[1000000]"))
    (x,) = double(np.ones(1000000, np.float32))
    go, ran = threading.Event(), threading.Event()
    threading.Thread(target=lambda: go.wait() and ran.set()).start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The other thread now runs only when this one lets go.
    try:
        go.set()
        for _ in range(1000):
            if ran.is_set():
                break
            ferry.compile(ACCUMULATE) if compiles else double(x)
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)


def test_needs_no_jax() -> None:
    code = f"import ferry, sys; ferry.compile({ACCUMULATE!r}); assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_library_exports_only_its_own_symbols() -> None:
    (library,) = {
        line.split()[-1]
        for line in Path("/proc/self/maps").read_text().splitlines()
        if line.endswith("/libferry.so.1")
    }
    listing = subprocess.check_output(["nm", "-DC", "--defined-only", "-j", library], text=True)
    names = [line.rpartition(" for ")[2] for line in listing.splitlines()]
    assert "ferry_execute" in names
    assert [name for name in names if not name.startswith("ferry") and " ferry::" not in name] == []
