"""Arrays that stay where a run left them."""

import math
import operator
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from ferry import _native, _packing, _types
from ferry._device import DLPACK_CPU, Device

MemoryKind: TypeAlias = Literal["device", "pinned_host", "disk"]
_KINDS: tuple[MemoryKind, ...] = ("device", "pinned_host", "disk")  # By FerrySpace.

_moving = threading.Lock()


@dataclass(frozen=True)
class ArraySpec:
    """All of an array but its contents."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    memory_kind: MemoryKind

    @classmethod
    def from_native(cls, shape: "_native.Shape") -> Self:
        name, dims, space = shape
        return cls(dims, _types.FROM_HLO[name], _KINDS[space])

    @cached_property
    def native(self) -> "_native.Shape":
        if self.dtype not in _types.TO_HLO:
            raise TypeError(f"Ferry has no element type for {self.dtype}")
        return _types.TO_HLO[self.dtype], self.shape, _KINDS.index(self.memory_kind)


def copy_to(
    handle: "_native.BufferHandle", kind: MemoryKind, spill_directory: bytes = b""
) -> "_native.BufferHandle":
    if kind == "disk":
        return _native.spill_buffer(handle, spill_directory)
    return _native.copy_buffer(handle, _KINDS.index(kind))


class Array:
    """An immutable array on the device, the host or the disk. Passing it to a call copies nothing.

    Unless host memory was asked for, a call may move it to the home that the compiler has chosen.
    `np.asarray` gives a copy, and DLPack a view. Arithmetic, indexing and pickling work on a copy,
    and give JAX's arrays if JAX had been imported when it was made, or else NumPy's.
    """

    # Its bytes in the user's files, which serve again whenever its home is the disk.
    _in_files: "_native.BufferHandle | None" = None

    def __init__(
        self,
        handle: "_native.BufferHandle",
        spec: ArraySpec,
        device: Device,
        stated_kind: MemoryKind | None = None,
    ) -> None:
        self._memory = handle, spec  # One value, since another thread may be moving the array.
        # Where the program says it is, and so how JAX traces it, whatever home it has been given.
        self._stated_kind = stated_kind or spec.memory_kind
        self._is_weak = False
        self.device = device

    @property
    def _handle(self) -> "_native.BufferHandle":
        return self._memory[0]

    def _as_library_array(self) -> Any:
        return self.__array__()

    def _copy_to(self, kind: MemoryKind, spill_directory: bytes) -> "_native.BufferHandle":
        if kind == "disk" and self._in_files is not None and not self.is_deleted():
            return _native.share_buffer(self._in_files)
        return copy_to(self._handle, kind, spill_directory)

    def _move(self, spec: ArraySpec, spill_directory: bytes) -> None:
        """The old memory is freed once no call or view has it."""
        with _moving:
            if self.memory_kind != spec.memory_kind:
                self._memory = self._copy_to(spec.memory_kind, spill_directory), spec

    @property
    def spec(self) -> ArraySpec:
        return self._memory[1]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.spec.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.spec.dtype

    @property
    def memory_kind(self) -> MemoryKind:
        return self.spec.memory_kind

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return _types.buffer_bytes(self.shape, self.dtype)

    def is_deleted(self) -> bool:
        """Whether it was deleted, or donated to a call."""
        return self.unsafe_buffer_pointer() is None

    def unsafe_buffer_pointer(self) -> int | None:
        return _native.buffer_address(self._handle)

    def block_until_ready(self) -> Self:
        """For code that was written for JAX. Calls return with their work done."""
        return self

    def item(self) -> Any:
        return self.__array__().item()

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __format__(self, spec: str) -> str:
        return format(self.__array__()[()], spec) if spec or not self.shape else str(self)

    def __reduce__(self) -> Any:
        return self._as_library_array().__reduce__()

    def __copy__(self) -> "Array":
        copy = type(self)(*self._memory, self.device, self._stated_kind)
        copy._is_weak, copy._in_files = self._is_weak, self._in_files
        return copy

    def delete(self) -> None:
        """Frees its memory. It cannot be used again."""
        _native.delete_buffer(self._handle)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]:
        if copy is False:
            raise ValueError("this would copy; np.from_dlpack gives a view")
        is_packed = self.dtype in _types.PACKED
        array = np.empty(self.nbytes, np.uint8) if is_packed else np.empty(self.shape, self.dtype)
        _native.read_buffer(self._handle, array)
        if is_packed:
            array = _packing.unpack(array, self.shape, self.dtype)
        return array if dtype is None else array.astype(dtype, copy=False)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._dlpack_device(self.memory_kind)

    def _dlpack_device(self, kind: MemoryKind) -> tuple[int, int]:
        return self.device._dlpack if kind == "device" else (DLPACK_CPU, 0)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: object = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        handle, spec = self._memory
        if spec.dtype in _types.PACKED:
            raise BufferError(f"{spec.dtype} is packed, and has no view; np.asarray gives a copy")
        if spec.memory_kind == "disk":
            raise BufferError("an array on the disk has no view; np.asarray gives a copy")
        device = self._dlpack_device(spec.memory_kind)
        if dl_device not in (None, device):
            raise BufferError(f"the array is on DLPack device {device}, not {dl_device}")
        if copy:
            handle = copy_to(handle, spec.memory_kind)
        return _native.export_dlpack(handle, _types.TO_DLPACK[self.dtype], device)

    def __repr__(self) -> str:
        if self.is_deleted():
            contents = "deleted or donated"
        elif self.memory_kind == "disk":  # It may be larger than memory.
            contents = f"shape={self.shape}"
        else:
            contents = np.array2string(self.__array__())
        return f"ferry.Array({contents}, dtype={self.dtype}, memory_kind={self.memory_kind})"


def _on_copy(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: Array, *others: Any) -> Any:
        operands = [
            it._as_library_array() if isinstance(it, Array) else it for it in (self, *others)
        ]
        return function(*reversed(operands)) if is_reflected else function(*operands)

    return method


def _add_operators() -> None:
    arithmetic = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow")
    for name in (*arithmetic, "and", "or", "xor", "lshift", "rshift"):
        function = getattr(operator, f"__{name}__")
        setattr(Array, f"__{name}__", _on_copy(function))
        setattr(Array, f"__r{name}__", _on_copy(function, is_reflected=True))
    for name in (
        "eq",
        "ne",
        "lt",
        "le",
        "gt",
        "ge",
        "neg",
        "pos",
        "abs",
        "invert",
        "getitem",
        "index",
    ):
        setattr(Array, f"__{name}__", _on_copy(getattr(operator, name)))
    for function in (complex, divmod, iter, round):
        setattr(Array, f"__{function.__name__}__", _on_copy(function))


_add_operators()


def array_class(spec: ArraySpec) -> type[Array]:
    if "jax" not in sys.modules or spec.dtype.itemsize == 0:
        return Array
    return _jax_array_class()


@cache
def _jax_array_class() -> type[Array]:
    from ferry._jax_array import JaxArray

    return JaxArray
