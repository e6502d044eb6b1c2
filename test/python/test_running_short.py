"""With too little memory or disk, or very many cores, Ferry finishes or says why not."""

import re

import pytest
from hlo_tools import tool

RUN = ("ferry-run", "-", "--platform=host", "--random-inputs")
DOT = """main {
  x = f32[512,512] parameter(0)
  y = dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}"""
SIZES = range(1, 301)
LEAVES = "main {{ {} all = tuple({}) }}".format(
    " ".join(f"t{i} = tanh(f32[{i}] parameter({i - 1}))" for i in SIZES),
    ",".join(f"t{i}" for i in SIZES),
)


@pytest.mark.parametrize("text", [DOT, LEAVES], ids=["dot", "leaves"])
def test_a_cap_on_address_space(text):
    codes = []
    for mebibytes in (110, 120, 135, 150, 175, 200, 240, 275, 320, 400, 490, 1500):
        done = tool(*RUN, text=text, limits=f"-v {mebibytes << 10}")
        # 127 is the system's loader, before any of Ferry has run.
        assert done.returncode in (0, 1, 127), (mebibytes, done.stderr)
        assert done.returncode != 1 or re.search(
            "error: .*(memory|thread|map segment)", done.stderr
        )
        codes.append(done.returncode)
    assert 1 in codes
    assert codes[-1] == 0


def test_python_gets_an_exception_and_goes_on():
    script = f"""
import resource, ferry, numpy as np
ferry.get_device("host")
x = np.ones((512, 512), "f4")
for room in (1, 8, 40, 100, 2000):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (room << 20), -1))
    try:
        print(ferry.compile({DOT!r}, device="host")(x)[0][0, 0])
    except (ferry.Error, MemoryError):
        print("short")
"""
    done = tool("python", "-c", script)
    assert done.returncode == 0, done.stderr
    assert re.fullmatch(r"(short\n)+(512.0\n)+", done.stdout)


def test_no_thread_can_be_started():
    # A thread's stack is as large as this limit, and the cap has no room for one.
    done = tool(*RUN, text=DOT, limits="-s 4000000 -v 3000000")
    assert done.returncode == 1
    assert "cannot start a stream's thread" in done.stderr


def test_a_cap_on_files(tmp_path):
    done = tool(*RUN, f"--outputs={tmp_path}/out.npz", text=DOT, limits="-f 1")
    assert done.returncode == 1
    assert "out.npz': File too large" in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_cache_that_cannot_be_written_costs_only_a_warning(tmp_path):
    (tmp_path / "file").touch()
    text = "main { x = f32[99] parameter(0) y = tanh(x) }"
    for folder, limits in [("file/cache", ""), ("cache", "-f 0")]:
        done = tool(*RUN, "--check", f"--cache-dir={tmp_path}/{folder}", text=text, limits=limits)
        assert done.returncode == 0
        assert "warning: the kernels were not cached" in done.stderr


def test_more_cores_than_openblas_was_built_for():
    text = """main {
      x = f32[512,256,256] broadcast(f32[] constant(0.5)), dimensions={}
      y = dot(x, x), lhs_batch_dims={0}, rhs_batch_dims={0},
          lhs_contracting_dims={2}, rhs_contracting_dims={1}
    }"""
    done = tool(*RUN, text=text, FERRY_CPU_THREADS=320)
    assert (done.returncode, done.stderr) == (0, "")
    assert "min=64 max=64" in done.stdout


def test_idle_blocks_count_against_the_limit():
    script = """
import ferry
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10
fill = lambda n: f"main {{ x = u8[{n << 20}] broadcast(u8[] constant(1)), dimensions={{}} }}"
sizes = range(30, 91, 12)
programs = [ferry.compile(fill(n), device="host", device_memory_limit="100M") for n in sizes]
before = peak()
for program in programs:
    program()
print(peak() - before)
"""
    assert 80 <= int(tool("python", "-c", script).stdout) <= 105
