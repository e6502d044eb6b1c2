"""What Ferry makes of a GPU and its libraries, shown on drivers that run nothing."""

import re
import subprocess
from pathlib import Path

import pytest
from hlo_tools import tool

HERE = Path(__file__).parent
PLATFORM_SOURCES = HERE.parents[1] / "runtime/platforms"
NEGATE = "main { x = s32[8] parameter(0) y = negate(x) }"
RUN = ("ferry-run", "-", "--random-inputs")


def build_library(path, *sources, stubs=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    rest = "".join(f"__attribute__((weak)) int {it}() {{ return 0; }}\n" for it in stubs)
    command = ["cc", "-shared", "-fPIC", *sources, "-xc", "-", "-o", path]
    subprocess.run(command, input=rest + "int unused;", text=True, check=True)


def entry_points(prefix, table):
    text = "".join(
        (PLATFORM_SOURCES / it).read_text() for it in ("gpu/driver_functions.def", table)
    )
    return set(re.findall(rf", +({prefix}[A-Z]\w+),", text))


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    names = entry_points("cu", "cuda/cuda_functions.def")
    build_library(folder / "libcuda.so.1", HERE / "Inputs/idle_driver.c", stubs=names)
    return {"LD_LIBRARY_PATH": folder, "JAX_PLATFORMS": "cpu"}


@pytest.fixture(scope="module")
def rocm(tmp_path_factory, cuda):
    folder = tmp_path_factory.mktemp("rocm")
    names = entry_points("hip", "rocm/hip_functions.def")
    build_library(folder / "libamdhip64.so.7", HERE / "Inputs/idle_hip.c", stubs=names)
    path = f"{folder}:{cuda['LD_LIBRARY_PATH']}"
    return {"LD_LIBRARY_PATH": path, "IDLE_INIT": 100, "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """A virtual environment with NVIDIA's libraries for both versions, laid out as pip does."""
    root = tmp_path_factory.mktemp("environment")
    nvidia = root / "lib/python3.12/site-packages/nvidia"
    for name in (
        *("cu13/lib/libcublasLt.so.13", "cu13/lib/libcublas.so.13"),
        *("cu13/lib/libcusolver.so.12", "cu13/lib/libcufft.so.12"),
        *("cublas/lib/libcublasLt.so.12", "cublas/lib/libcublas.so.12"),
        *("cusolver/lib/libcusolver.so.11", "cufft/lib/libcufft.so.11"),
    ):
        build_library(nvidia / name)
    (nvidia / "cu13/nvvm/libdevice").mkdir(parents=True)
    (nvidia / "cu13/nvvm/libdevice/libdevice.10.bc").touch()
    return root


def python(script, **variables):
    return tool("python", "-c", f"import numpy as np, ferry\n{script}", **variables)


@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        ({"IDLE_CAPABILITY": 60}, "compute capability 6.0"),
        ({"IDLE_INIT": 803}, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
        ({"IDLE_VERSION": 11080}, "is for CUDA 11.8, expected 12.0"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_not_passed_over_in_silence(cuda, claim, cause):
    done = python(f"print(ferry.compile('{NEGATE}')(np.ones(8, 'i4'))[0][0])", **cuda, **claim)
    assert done.stdout == "-1\n"
    for it in (done, tool(*RUN, text=NEGATE, **cuda, **claim)):
        assert "running on the CPU, since the GPU cannot be used" in it.stderr
        assert cause in it.stderr
    doctor = tool("ferry-run", "--doctor", **cuda, **claim)
    assert doctor.returncode == 1
    assert doctor.stdout.count(cause) == 1


def test_a_driver_with_no_gpu_is_no_cause_for_a_warning(cuda):
    done = tool(*RUN, text=NEGATE, IDLE_INIT=100, CUDA_VISIBLE_DEVICES="", **cuda)
    assert done.stderr == "ferry-run: running on host (CPU)\n"


def test_an_argument_on_the_gpu_needs_none_of_its_free_memory(cuda):
    script = """
x = np.zeros(1 << 20, np.int32)
resident = ferry.device_put(x)
for argument in (resident, x):
    print(ferry.jit(lambda x: x[:4] + 1).compile(argument).parameters[0].memory_kind)
ferry.jit(lambda x: x.sort()).compile(x)
"""
    done = python(script, **cuda)
    assert done.stdout == "device\npinned_host\n"
    assert "does not fit in 768.00 KiB of device memory" in done.stderr


def test_the_default_limits_leave_headroom(cuda):
    done = tool("ferry-run", "--doctor", IDLE_FREE_MIB=24000, **cuda)
    assert "23.44 GiB free" in done.stdout
    host = re.search(r"22.25 GiB on the device and ([\d.]+) GiB on the host", done.stdout)
    assert float(host[1]) < float(re.search(r"([\d.]+) GiB available", done.stdout)[1])


@pytest.mark.parametrize(
    ("version", "files"),
    [
        (
            12080,
            [
                "cublas/lib/libcublasLt.so.12",
                "cusolver/lib/libcusolver.so.11",
                "cufft/lib/libcufft.so.11",
            ],
        ),
        (
            13000,
            ["cu13/lib/libcublasLt.so.13", "cu13/lib/libcusolver.so.12", "cu13/lib/libcufft.so.12"],
        ),
    ],
)
def test_wheels_are_found_and_chosen_by_the_driver(cuda, wheels, version, files):
    setting = cuda | {
        "IDLE_VERSION": version,
        "VIRTUAL_ENV": wheels,
        "CUDA_HOME": "",
        "CUDA_PATH": "",
    }
    doctor = tool("ferry-run", "--doctor", **setting).stdout
    for file in [*files, "cu13/nvvm/libdevice/libdevice.10.bc"]:
        assert f"site-packages/nvidia/{file}\n" in doctor
    # These libraries are empty, so a run says which one it took.
    for operation, file in [
        ("dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}", files[0]),
        ("fft(x), fft_type=FFT, fft_length={8}", files[2]),
        ("triangular-solve(x, x)", files[0].replace("Lt", "")),
    ]:
        module = f"main {{ x = c64[8,8] parameter(0) y = {operation} }}"
        assert f"{file}) lacks" in tool(*RUN, text=module, **setting).stderr


def test_python_finds_wheels_anywhere_on_its_path(cuda, wheels):
    module = "main { x = c64[8] parameter(0) y = fft(x), fft_type=FFT, fft_length={8} }"
    site = wheels / "lib/python3.12/site-packages"
    done = python(f"import sys; sys.path.append('{site}'); ferry.compile('{module}')", **cuda)
    assert "cu13/lib/libcufft.so.12) lacks" in done.stderr


def test_the_doctor_says_what_to_install(cuda):
    doctor = tool("ferry-run", "--doctor", IDLE_VERSION=12040, **cuda)
    assert doctor.returncode == 0
    assert "the driver runs CUDA 12.4" in doctor.stdout
    assert doctor.stdout.endswith("By default Ferry runs on cuda.\n")
    if "libcublasLt.so.12\n" in doctor.stdout:
        pytest.skip("CUDA 12 is installed")
    assert re.search(r"cuBLASLt +missing.*\n +pip install 'ferry\[cuda12\]'", doctor.stdout)


@pytest.mark.parametrize(("capability", "loads"), [(100, True), (120, True), (103, False)])
def test_blackwell_runs_on_a_driver_for_cuda_12_8(cuda, capability, loads):
    done = tool(*RUN, text=NEGATE, IDLE_CAPABILITY=capability, IDLE_VERSION=12080, **cuda)
    assert ("cannot load kernels" not in done.stderr) == (done.returncode == 0) == loads


@pytest.mark.parametrize("name", ["gfx90a", "gfx942", "gfx1100"])
def test_an_amd_card_runs_and_expected_errors_are_cleared(rocm, name):
    done = tool(*RUN, text=NEGATE, IDLE_NAME=name, **rocm)
    assert "running on rocm" in done.stderr
    assert "idle: an expected error" in done.stderr
    assert done.returncode == 0, done.stderr


def test_an_unknown_amd_card_is_passed_over_with_a_warning(rocm):
    done = tool(*RUN, text=NEGATE, IDLE_NAME="gfx1036", **rocm)
    assert done.returncode == 0
    assert re.search("the GPU cannot be used: .*unknown target 'gfx1036'", done.stderr)


def test_another_librarys_thread_keeps_its_context(cuda):
    script = f"""
import ctypes
driver, current = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
driver.cuCtxSetCurrent(ctypes.c_void_p(77))
results = ferry.compile("{NEGATE}")(np.ones(8, "i4"))
del results
driver.cuCtxGetCurrent(ctypes.byref(current))
print(current.value)
"""
    assert python(script, **cuda).stdout == "77\n"


def test_a_view_is_freed_after_its_consumers_work(cuda):
    script = """
import sys
view = ferry.device_put(np.ones(8, "i4")).__dlpack__()
print("held", file=sys.stderr, flush=True)
del view
print("dropped", file=sys.stderr, flush=True)
"""
    assert "held\nidle: all work awaited\ndropped\n" in python(script, **cuda).stderr


def test_jax_is_kept_from_taking_the_card(cuda):
    show = "import os; print(os.environ.get('XLA_PYTHON_CLIENT_PREALLOCATE'))"
    assert python(f"ferry.get_device(); {show}", **cuda).stdout == "false\n"
    assert python(f"ferry.get_device('host'); {show}", **cuda).stdout == "None\n"
    started = "import jax; jax._src.xla_bridge._backends['cuda'] = jax.devices()[0].client"
    done = python(f"{started}; ferry.get_device()", **cuda)
    assert "set XLA_PYTHON_CLIENT_PREALLOCATE=false" in done.stderr
