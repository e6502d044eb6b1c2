"""What Ferry makes of a GPU before it runs anything, shown on a driver that runs nothing."""

import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
RUNTIME = HERE.parent.parent / "runtime"


def run_with_gpu(folder, major, script):
    tables = (RUNTIME / "gpu/driver_functions.def", RUNTIME / "cuda/cuda_functions.def")
    names = {name for it in tables for name in re.findall(r", +(cu[A-Z]\w+),", it.read_text())}
    rest = folder / "rest.c"
    rest.write_text("".join(f"__attribute__((weak)) int {it}() {{ return 0; }}\n" for it in names))
    sources = [HERE / "Inputs/idle_driver.c", rest]
    library = folder / "libcuda.so.1"
    subprocess.run(
        ["cc", "-shared", "-fPIC", f"-DMAJOR={major}", *sources, "-o", library], check=True
    )
    environment = os.environ | {"LD_LIBRARY_PATH": str(folder), "JAX_PLATFORMS": "cpu"}
    program = f"import numpy as np, ferry\n{script}"
    return subprocess.run(
        [sys.executable, "-c", program],
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )


def test_a_gpu_that_cannot_be_used_is_not_passed_over_in_silence(tmp_path):
    done = run_with_gpu(tmp_path, 6, "print(ferry.jit(lambda x: x + 1)(np.int32(1)).item())")
    assert done.stdout == "2\n"
    assert "running on the CPU, since the GPU cannot be used" in done.stderr
    assert "compute capability 6.0" in done.stderr


def test_an_argument_on_the_gpu_needs_none_of_its_free_memory(tmp_path):
    script = """
x = np.zeros(1 << 20, np.int32)
resident = ferry.device_put(x)
for argument in (resident, x):
    print(ferry.jit(lambda x: x[:4] + 1).compile(argument).parameters[0].memory_kind)
ferry.jit(lambda x: x.sort()).compile(x)
"""
    done = run_with_gpu(tmp_path, 9, script)
    assert done.stdout == "device\npinned_host\n"
    assert "does not fit in 1.00 MiB of device memory" in done.stderr
