"""Compiling HLO text, and calling the result."""

import os
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np

from ferry import _header, _native
from ferry._arguments import View, as_source
from ferry._array import Array, ArraySpec, MemoryKind
from ferry._device import Device, resolve
from ferry._homes import Mover


class CompileOptions(TypedDict, total=False):
    """Sizes are bytes, or text such as "4GiB". Arguments and results count towards the limits."""

    device: Device | str | None
    device_memory_limit: int | str | None
    host_memory_limit: int | str | None
    exact_f32: bool  # No TF32.
    cache_dir: str | os.PathLike[str] | None  # Keeps compiled kernels there.


class Statistics(NamedTuple):
    """Counted over one run, without moving its arguments into place."""

    device_peak_bytes: int
    host_peak_bytes: int
    h2d_bytes: int
    d2h_bytes: int
    host_compute_calls: int


def check_options(options: CompileOptions) -> None:
    if unknown := options.keys() - CompileOptions.__annotations__.keys():
        known = ", ".join(CompileOptions.__annotations__)
        raise TypeError(f"unknown option '{min(unknown)}', expected one of {known}")


def _limit(size: int | str | None) -> int:
    if size is None:
        return 0
    count = _native.parse_size(size) if isinstance(size, str) else size
    if count <= 0:
        raise ValueError(f"found the memory limit {size!r}, expected a positive size")
    return count


class Executable:
    """Takes the leaves of a module's parameters, and gives the leaves of its result.

    Threads may call it at the same time. An `Array` that the module aliases to a result is donated.
    `parameters` and `results` give each leaf's home: the host if the module says so, or if the
    device has no room for it.
    """

    def __init__(
        self, hlo: str, name: str, options: CompileOptions, resident_argument_bytes: int = 0
    ) -> None:
        check_options(options)
        self.device = resolve(options.get("device"))
        cache_dir = options.get("cache_dir")
        self._handle, parameters, results, diagnostics = _native.compile(
            self.device._handle,
            hlo,
            name,
            _limit(options.get("device_memory_limit")),
            _limit(options.get("host_memory_limit")),
            options.get("exact_f32", False),
            None if cache_dir is None else os.fspath(cache_dir),
            resident_argument_bytes,
        )
        self.parameters = tuple(map(ArraySpec.from_native, parameters))
        self.results = tuple(map(ArraySpec.from_native, results))
        stated, self._stated_results = self._stated_kinds(hlo, options)
        self._mover = Mover(self.parameters, stated, self.device)
        self._counts: tuple[int, int, int, int, int] | None = None
        if diagnostics:
            warnings.warn(diagnostics.rstrip(), stacklevel=3)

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
        return Statistics(*self._counts)

    def _stated_kinds(
        self, hlo: str, options: CompileOptions
    ) -> tuple[list[MemoryKind], list[MemoryKind]]:
        """Where the parameters and the results would be if the device had room for all."""
        homes = [it.memory_kind for it in (*self.parameters, *self.results)]
        stated = _header.stated_kinds(hlo, len(homes)) or homes
        count = len(self.parameters)
        is_short = options.get("device_memory_limit") or stated[:count] != homes[:count]
        if stated != homes and not is_short and _header.mentions_host(hlo):
            stated = homes  # An annotation takes a result to the host whatever the header says.
        return stated[:count], stated[count:]

    def _checked(self, index: int, value: Any) -> Array | View:
        spec = self.parameters[index]
        is_number = type(value) in (bool, int, float, complex)
        if is_number and np.result_type(value, spec.dtype) == spec.dtype:
            value = np.asarray(value, spec.dtype)
        source = as_source(value, self.device)
        if source.shape != spec.shape or source.dtype != spec.dtype:
            raise TypeError(
                f"parameter {index} is given {source.dtype}{list(source.shape)}, "
                f"expected {spec.dtype}{list(spec.shape)}"
            )
        return source

    def _run(self, sources: Sequence[Array | View]) -> list[Array]:
        device = self.device
        buffers, copies = self._mover.to_buffers(sources)
        results, self._counts = _native.execute(self._handle, buffers)
        if copies:
            self._mover.remember(copies)
        if diagnostics := _native.take_warnings(device._handle):
            warnings.warn(diagnostics, stacklevel=3)
        leaves = zip(results, self.results, self._stated_results, strict=True)
        return [Array(it, spec, device, stated) for it, spec, stated in leaves]


def compile(hlo: str, *, name: str = "<hlo>", **options: Unpack[CompileOptions]) -> Executable:
    """Compiles HLO text, which diagnostics call `name`."""
    return Executable(hlo, name, options)
