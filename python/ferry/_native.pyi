from collections.abc import Callable
from typing import Any, NewType, TypeAlias

import numpy.typing as npt

DeviceHandle = NewType("DeviceHandle", object)
BufferHandle = NewType("BufferHandle", object)
ExecutableHandle = NewType("ExecutableHandle", object)
ProgressHandle = NewType("ProgressHandle", object)
# The element type as HLO spells it, the dimensions, and the FerrySpace.
Shape: TypeAlias = tuple[str, tuple[int, ...], int]
DlpackType: TypeAlias = tuple[int, int, int]  # Code, bits and lanes.

class Error(RuntimeError): ...
class OutOfMemoryError(Error): ...

def open_device(platform: str | None, ordinal: int, /) -> tuple[DeviceHandle, str, str, int]:
    """Also gives its platform, its name and its stream for buffers."""

def synchronize(device: DeviceHandle, /) -> None: ...
def take_warnings(device: DeviceHandle, /) -> str: ...
def make_buffer(device: DeviceHandle, shape: Shape, address: int, borrow: bool, /) -> BufferHandle:
    """Borrows memory in the shape's space, or else copies the CPU's."""

def copy_buffer(buffer: BufferHandle, space: int, /) -> BufferHandle: ...
def share_buffer(buffer: BufferHandle, /) -> BufferHandle: ...
def spill_buffer(buffer: BufferHandle, directory: bytes, /) -> BufferHandle: ...
def stack_buffers(layers: tuple[BufferHandle, ...], /) -> BufferHandle: ...
def open_safetensors(
    device: DeviceHandle, path: bytes, /
) -> tuple[tuple[str, BufferHandle, Shape], ...]: ...
def handle_address(buffer: BufferHandle, /) -> int:
    """Of the FerryBuffer itself."""

def delete_buffer(buffer: BufferHandle, /) -> None: ...
def read_buffer(buffer: BufferHandle, into: npt.NDArray[Any], /) -> None: ...
def buffer_address(buffer: BufferHandle, /) -> int | None:
    """None once donated."""

def array_address(array: npt.NDArray[Any], /) -> int: ...
def inspect_dlpack(capsule: object, /) -> tuple[int, DlpackType, tuple[int, ...], bool]:
    """Address, type, dimensions and whether it is row-major. The capsule keeps the memory."""

def export_dlpack(buffer: BufferHandle, type: DlpackType, device: tuple[int, int], /) -> Any: ...
def parse_size(text: str, /) -> int: ...
def compile(
    device: DeviceHandle,
    hlo: str,
    file_name: str,
    device_memory_limit: int,
    host_memory_limit: int,
    exact_f32: bool,
    cache_folder: str | None,
    resident_argument_bytes: int,
    spill_directory: bytes,
    disk_limit: int,
    /,
) -> tuple[ExecutableHandle, tuple[Shape, ...], tuple[Shape, ...], str]:
    """Also gives parameters, results and warnings.

    For no limit, pass 0 for the device or the disk, and -1 for the host.
    """

def save(executable: ExecutableHandle, path: bytes, /) -> None: ...
def load(
    device: DeviceHandle, path: bytes, spill_directory: bytes, /
) -> tuple[ExecutableHandle, tuple[Shape, ...], tuple[Shape, ...], str]: ...
def is_rehomed(executable: ExecutableHandle, is_result: bool, leaf: int, /) -> bool: ...
def footprint(executable: ExecutableHandle, /) -> tuple[int, int]:
    """The peak bytes on the device and on the host."""

def is_bounded_by(executable: ExecutableHandle, count: int, /) -> bool:
    """Whether a run has no loop or custom call, and touches at most `count` bytes."""

def interrupt_check_address() -> int: ...
def make_progress() -> ProgressHandle: ...
def attach_progress(progress: ProgressHandle, /) -> None: ...
def describe_progress(progress: ProgressHandle, /) -> str: ...
def cancel_progress(progress: ProgressHandle, /) -> None: ...

HostArrays: TypeAlias = tuple[tuple[Shape, memoryview], ...]

def register_host_function(
    target: str, function: Callable[[str, HostArrays, HostArrays], None], /
) -> None:
    """It gets the backend_config, the operands and the results, and must not keep the views."""

def report(executable: ExecutableHandle, /) -> str: ...
def execute(
    executable: ExecutableHandle, arguments: tuple[BufferHandle, ...], /
) -> tuple[tuple[BufferHandle, ...], tuple[int, ...]]:
    """Also gives the fields of Statistics."""
