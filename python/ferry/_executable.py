"""Compiling HLO text, and calling the result."""

import functools
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np

from ferry import _native
from ferry._arguments import View, as_source
from ferry._array import Array, ArraySpec, MemoryKind, array_class
from ferry._device import Device, resolve
from ferry._homes import Mover
from ferry._watching import QUIET_COMPILE_SECONDS, QUIET_RUN_SECONDS, watched

_LEAST_ROUNDED = 2**16  # The least limit that may have a fraction.
# A run that touches no more than this is too short to interrupt, so it needs no thread.
_BRIEF_BYTES = 64 * 2**20


class CompileOptions(TypedDict, total=False):
    """Sizes are bytes, or text such as "4GiB". Arguments and results count towards the limits."""

    device: Device | str | None
    device_memory_limit: int | float | str | None
    host_memory_limit: int | float | str | None  # Zero forbids host memory.
    spill_directory: str | os.PathLike[str] | None  # Takes what the host has no room for.
    disk_limit: int | float | str | None  # Zero forbids the disk.
    exact_f32: bool  # No TF32.
    cache_dir: str | os.PathLike[str] | None  # Keeps compiled kernels there.


class _Counts(NamedTuple):
    device_peak_bytes: int
    host_peak_bytes: int
    h2d_bytes: int
    d2h_bytes: int
    host_compute_calls: int


class Statistics(_Counts):
    """Counted over one run, without moving its arguments into place.

    The disk's figures are not in the tuple, which unpacks into five.
    """

    disk_peak_bytes = 0
    disk_read_bytes = 0
    disk_write_bytes = 0

    def __repr__(self) -> str:
        disk = "".join(f", {name}={value}" for name, value in vars(self).items() if value)
        return f"{super().__repr__()[:-1]}{disk})"


def check_options(options: CompileOptions) -> None:
    if unknown := options.keys() - CompileOptions.__annotations__.keys():
        known = ", ".join(CompileOptions.__annotations__)
        raise TypeError(f"unknown option '{min(unknown)}', expected one of {known}")


def _limit(size: float | str | None, least: int) -> int:
    """In bytes. None becomes `least - 1`, which stands for no limit."""
    if size is None:
        return least - 1
    count = _native.parse_size(size) if isinstance(size, str) else size
    # A large size may have a fraction, as 0.9 * free does. A small one, such as 0.9, is a mistake.
    if not least <= count < 2**62 or (count < _LEAST_ROUNDED and count != int(count)):
        raise ValueError(f"found the memory limit {size!r}, expected a positive size in bytes")
    return int(count)


def _file_name(path: str | os.PathLike[str]) -> bytes:
    return os.fsencode(Path(path).absolute())  # To the library, "-" is not a file.


def _directory_name(path: str | os.PathLike[str] | None) -> bytes:
    return _file_name(Path(path).expanduser()) if path else b""


class Executable:
    """Takes the leaves of a module's parameters, and gives the leaves of its result.

    Threads may call it at the same time. An `Array` that the module aliases to a result is donated.
    `parameters` and `results` give each leaf's home: the host if the module says so, or if the
    device has no room for it, and the disk if the host has none.
    """

    def __init__(
        self, hlo: str, name: str, options: CompileOptions, resident_argument_bytes: int = 0
    ) -> None:
        check_options(options)
        self.device = resolve(options.get("device"))
        cache_dir = options.get("cache_dir")
        disk_limit = _limit(options.get("disk_limit"), least=0)
        directory = _directory_name(options.get("spill_directory")) if disk_limit else b""
        work = functools.partial(
            _native.compile,
            self.device._handle,
            hlo,
            name,
            _limit(options.get("device_memory_limit"), least=1),
            _limit(options.get("host_memory_limit"), least=0),
            options.get("exact_f32", False),
            None if cache_dir is None else os.fspath(cache_dir),
            resident_argument_bytes,
            directory,
            max(disk_limit, 0),
        )
        self._handle, parameters, results, diagnostics = watched(work, QUIET_COMPILE_SECONDS)
        self._describe(parameters, results, directory)
        if diagnostics:
            warnings.warn(diagnostics.rstrip(), stacklevel=3)

    def _describe(
        self,
        parameters: Sequence["_native.Shape"],
        results: Sequence["_native.Shape"],
        spill_directory: bytes,
    ) -> None:
        self.parameters = tuple(map(ArraySpec.from_native, parameters))
        self.results = tuple(map(ArraySpec.from_native, results))
        stated = self._stated_kinds(of_results=False)
        self._mover = Mover(self.parameters, stated, self.device, spill_directory)
        self._stated_results = self._stated_kinds(of_results=True)
        self._counts: tuple[int, ...] | None = None
        self._is_brief = _native.is_bounded_by(self._handle, _BRIEF_BYTES)
        self._callbacks: object = None  # Keeps the Python functions that it calls.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for `ferry.load` and the tools."""
        _native.save(self._handle, _file_name(path))

    def __call__(self, *arguments: Any) -> list[Array]:
        if len(arguments) != len(self.parameters):
            raise TypeError(f"found {len(arguments)} arguments, expected {len(self.parameters)}")
        return self._run([self._checked(i, value) for i, value in enumerate(arguments)])

    def report(self) -> str:
        """Where memory and time are predicted to go."""
        return _native.report(self._handle)

    def stats(self) -> Statistics:
        """Of the latest call."""
        if self._counts is None:
            raise _native.Error("there are no statistics before the first call")
        it = Statistics._make(self._counts[:5])
        it.disk_peak_bytes, it.disk_read_bytes, it.disk_write_bytes = self._counts[5:]
        return it

    def _stated_kinds(self, *, of_results: bool) -> list[MemoryKind]:
        """Where the parameters, or the results, would be if the device had room for all."""
        return [
            "device"
            if it.memory_kind == "device" or _native.is_rehomed(self._handle, of_results, i)
            else "pinned_host"
            for i, it in enumerate(self.results if of_results else self.parameters)
        ]

    def _checked(self, index: int, value: Any) -> Array | View:
        spec = self.parameters[index]
        is_number = type(value) in (bool, int, float, complex)
        if is_number and np.result_type(value, spec.dtype) == spec.dtype:
            value = np.asarray(value, spec.dtype)
        source = as_source(value, self.device)
        self._check(index, source)
        return source

    def _check(self, index: int, source: Array | View) -> None:
        spec = self.parameters[index]
        if source.shape != spec.shape or source.dtype != spec.dtype:
            raise TypeError(
                f"parameter {index} is given {source.dtype}{list(source.shape)}, "
                f"expected {spec.dtype}{list(spec.shape)}"
            )

    def _run(self, sources: Sequence[Array | View]) -> list[Array]:
        if self._is_brief:
            results = self._execute(sources)
        else:
            results = watched(lambda: self._execute(sources), QUIET_RUN_SECONDS)
        device = self.device
        if diagnostics := _native.take_warnings(device._handle):
            warnings.warn(diagnostics, stacklevel=3)
        leaves = zip(results, self.results, self._stated_results, strict=True)
        return [array_class(spec)(it, spec, device, stated) for it, spec, stated in leaves]

    def _execute(self, sources: Sequence[Array | View]) -> tuple["_native.BufferHandle", ...]:
        buffers, copies = self._mover.to_buffers(sources)
        results, self._counts = _native.execute(self._handle, buffers)
        if copies:
            self._mover.remember(copies)
        return results


def compile(hlo: str, *, name: str = "<hlo>", **options: Unpack[CompileOptions]) -> Executable:
    """Compiles HLO text, which diagnostics call `name`."""
    return Executable(hlo, name, options)


def load(
    path: str | os.PathLike[str],
    *,
    device: Device | str | None = None,
    spill_directory: str | os.PathLike[str] | None = None,
) -> Executable:
    """Loads a saved executable. It holds machine code, so load only what you would run."""
    executable = Executable.__new__(Executable)
    executable.device = resolve(device)
    directory = _directory_name(spill_directory)
    executable._handle, parameters, results, _ = _native.load(
        executable.device._handle, _file_name(path), directory
    )
    executable._describe(parameters, results, directory)
    return executable
