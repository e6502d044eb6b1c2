"""Devices, each opened once for the process."""

import threading

from ferry import _environment, _native

DLPACK_CPU = 1
_DLPACK_GPUS = {"cuda": 2, "rocm": 10}


class Device:
    """A GPU, or the CPU acting as one. See `get_device`."""

    def __init__(self, platform: str | None, ordinal: int) -> None:
        _environment.show_nvidia_wheels()
        self._handle, self.platform, self.name, self._stream = _native.open_device(
            platform, ordinal
        )
        self.ordinal = ordinal
        self.is_gpu = self.platform in _DLPACK_GPUS
        if self.is_gpu:
            _environment.keep_jax_off_the_gpu()
        self._dlpack = (_DLPACK_GPUS[self.platform], ordinal) if self.is_gpu else (DLPACK_CPU, 0)

    def __repr__(self) -> str:
        return f"Device({self.platform}:{self.ordinal}, {self.name})"


_devices: dict[tuple[str | None, int], Device] = {}
_lock = threading.Lock()


def get_device(platform: str | None = None, ordinal: int = 0) -> Device:
    """`platform` is "host", "cuda", "rocm" or "simt"; by default a GPU if there is one."""
    with _lock:
        if (platform, ordinal) not in _devices:
            opened = Device(platform, ordinal)
            _devices[platform, ordinal] = _devices.setdefault((opened.platform, ordinal), opened)
        return _devices[platform, ordinal]


def resolve(device: Device | str | None) -> Device:
    return device if isinstance(device, Device) else get_device(device)
