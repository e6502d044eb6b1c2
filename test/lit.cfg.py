"""Configures lit. A test says what it needs with `REQUIRES:`, and is skipped without it."""

import ctypes
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import lit.formats

config: Any = globals()["config"]  # lit provides it.


def has_gpu(library: str, init: str, count_devices: str) -> bool:
    try:
        driver = ctypes.CDLL(library)
    except OSError:
        return False
    count = ctypes.c_int()
    return driver[init](0) == 0 and driver[count_devices](ctypes.byref(count)) == 0 < count.value


project = Path(config.project_dir)
cuda = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
venv_python = project / ".venv/bin/python"
path = os.pathsep.join(
    [config.ferry_tools_dir, config.llvm_tools_dir, os.environ["PATH"], str(cuda / "bin")]
)

config.name = "Ferry"
config.test_format = lit.formats.ShTest()
config.test_source_root = str(project / "test")
config.suffixes = [".hlo", ".test"]
config.excludes = ["Inputs", "cases"]
config.substitutions += [
    ("%run-cases", f"{sys.executable} {project}/test/run_cases.py"),
    ("%python", str(venv_python) if venv_python.exists() else sys.executable),
    ("%{project}", str(project)),
]

config.environment["PATH"] = path
config.environment["XDG_CONFIG_HOME"] = str(Path(config.test_exec_root) / "none")  # No calibration.
for name, value in os.environ.items():
    if name.startswith(("CUDA_", "FERRY_", "HIP_", "ROCM_")):
        config.environment[name] = value

features = {
    "cuda": has_gpu("libcuda.so.1", "cuInit", "cuDeviceGetCount"),
    "rocm": Path("/dev/kfd").exists() and has_gpu("libamdhip64.so", "hipInit", "hipGetDeviceCount"),
    "ptxas": shutil.which("ptxas", path=path) is not None,
    "libdevice": (cuda / "nvvm/libdevice/libdevice.10.bc").exists(),
    "rocm-device-libs": any(Path("/usr/lib").glob("*/amdgcn/bitcode/ocml.bc"))
    or Path("/opt/rocm/amdgcn/bitcode/ocml.bc").exists(),
    "numpy": venv_python.exists(),
}
config.available_features.update(name for name, present in features.items() if present)
