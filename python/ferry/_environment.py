"""What Ferry's library, and JAX, need to be told of the Python installation."""

import os
import sys
import warnings
from pathlib import Path

_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


def show_nvidia_wheels() -> None:
    """Tells the library which folders on `sys.path` hold NVIDIA's wheels."""
    if sites := [it for it in sys.path if (Path(it) / "nvidia").is_dir()]:
        os.environ.setdefault("FERRY_SITE_PACKAGES", os.pathsep.join(map(os.path.abspath, sites)))


def keep_jax_off_the_gpu() -> None:
    """A GPU build of JAX takes three quarters of the card when it starts, unless told not to."""
    bridge = sys.modules.get("jax._src.xla_bridge")
    if bridge is None or not {"cuda", "rocm"} & bridge._backends.keys():
        os.environ.setdefault(_PREALLOCATE, "false")
    elif os.environ.get(_PREALLOCATE, "true").lower() not in ("false", "0"):
        warnings.warn(
            "JAX has started on the GPU and keeps most of its memory, so Ferry gets only the rest; "
            f"set {_PREALLOCATE}=false, or call ferry.get_device() before JAX is first used",
            stacklevel=2,
        )
