"""Registers Ferry as a back end of JAX, and reads StableHLO for it. Importing this imports JAX."""

import atexit
import ctypes
import dataclasses
import functools
import json
import os
import re
import socket
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_bool, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax._src import compilation_cache, compiler, distributed, xla_bridge
from jax._src.lib import _jax
from jax._src.lib.mlir.dialects import hlo

from ferry import _callbacks, _environment, _hlo_text, _native, _partitioning, _rules, _watching

_LIBRARY = Path(__file__).with_name("libferry_pjrt.so")
_VARIABLES = (
    "FERRY_DEVICE_MEMORY_LIMIT",
    "FERRY_HOST_MEMORY_LIMIT",
    "FERRY_DISK_LIMIT",
    "FERRY_EXACT_F32",
    "FERRY_PLATFORM",
    "FERRY_HOST_DEVICES",
    "FERRY_COLLECTIVE_TIMEOUT",
    "FERRY_NETWORK_INTERFACE",
    "FERRY_SHUFFLE",
)

# See api/pjrt/python_side.cc.
_Reply = CFUNCTYPE(None, c_void_p, c_char_p, c_char_p, c_size_t)
_Work = CFUNCTYPE(None, c_void_p)


@functools.cache
def library() -> ctypes.CDLL:
    if not _LIBRARY.exists():
        raise _native.Error("this Ferry was built without pjrt_c_api.h, so it has no JAX plugin")
    loaded = ctypes.CDLL(str(_LIBRARY))
    loaded.ferry_pjrt_uses_callback.restype = loaded.ferry_pjrt_statistics.restype = c_bool
    loaded.ferry_pjrt_offer.restype = loaded.ferry_pjrt_withdraw.restype = c_bool
    loaded.ferry_pjrt_platform.restype = c_char_p
    return loaded


def _as_text(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _device_ids(assignment: Any) -> list[int]:
    """By rank. Only its text has them, as `Computation0{0 2} Computation1{1 3}`."""
    columns = [it.split() for it in re.findall(r"Computation\d+\{([\d ]*)\}", repr(assignment))]
    return [int(it) for replica in zip(*columns, strict=True) for it in replica]


def _convert(stablehlo: bytes, compile_options: bytes) -> tuple[dict[str, Any], str]:
    parameter_kinds, result_kinds = _hlo_text.host_kinds(stablehlo)
    options = _jax.CompileOptions.ParseFromString(compile_options)
    assignment = options.device_assignment
    devices = _device_ids(assignment)
    description = {
        "parameter_kinds": parameter_kinds,
        "result_kinds": result_kinds,
        "options": {name: _as_text(value) for name, value in options.env_option_overrides},
        "devices": devices,
        "replicas": options.num_replicas,
        "assignment": list(assignment.serialize()) if devices else [],
        "shardings": "",
    }
    if not stablehlo:
        return description, ""
    if len(devices) <= 1:
        return description, _hlo_text.from_stablehlo(stablehlo)
    text, description["shardings"] = _partitioning.partition(stablehlo, options)
    return description, text


@CFUNCTYPE(None, c_void_p, c_size_t, c_void_p, c_size_t, _Reply, c_void_p)
def _translate(
    code: int, size: int, options: int, options_size: int, reply: Callable[..., None], context: int
) -> None:
    try:
        _callbacks.forget_unused()
        stablehlo = ctypes.string_at(code, size)
        description, hlo_text = _convert(stablehlo, ctypes.string_at(options, options_size))
        text = hlo_text.encode()
        reply(context, json.dumps(description).encode(), text, len(text))
    except BaseException as error:  # An exception cannot pass through the C caller.
        message = f"cannot convert the program to HLO: {error!r}".encode(errors="replace")
        reply(context, None, message, len(message))


@CFUNCTYPE(None, _Work, c_void_p)
def _unlocked(work: Callable[[int], None], context: int) -> None:
    work(context)  # ctypes lets go of the interpreter's lock for a call to C.


def _own_address() -> str:
    """The local address from which this host reaches the coordinator. Nothing is sent."""
    host, _, port = distributed.global_state.coordinator_address.rpartition(":")
    found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_DGRAM)
    family, kind, _, _, place = found[0]
    with socket.socket(family, kind) as probe:
        probe.connect(place)
        return str(probe.getsockname()[0])


def _keep_cpu_back_end_to(**place: str | None) -> None:
    """JAX's CPU back end has its own Gloo, which would listen at the host name's address."""

    def make() -> Any:
        store = distributed.global_state.client
        return xla_bridge.make_cpu_client(_jax.make_gloo_tcp_collectives(store, **place))

    factories = xla_bridge._backend_factories
    factories["cpu"] = dataclasses.replace(factories["cpu"], factory=make)


def _make_client() -> Any:
    _environment.show_nvidia_wheels()
    given = {name: os.environ.get(name, "").strip() for name in _VARIABLES}
    options = {name: ascii(value)[1:-1] for name, value in given.items() if value}
    if directory := os.environ.get("FERRY_SPILL_DIRECTORY"):
        options["FERRY_SPILL_DIRECTORY"] = directory
    if distributed.global_state.num_processes > 1:
        interface = options.get("FERRY_NETWORK_INTERFACE")
        if interface is None:
            options["own_address"] = _own_address()
        _keep_cpu_back_end_to(interface=interface, hostname=options.get("own_address"))
    # This is where `jax.distributed.initialize` leaves its `local_device_ids`.
    if (visible := xla_bridge.CUDA_VISIBLE_DEVICES.value) != "all":
        options["visible_devices"] = visible
    client = xla_bridge.make_pjrt_c_api_client(_rules.PLATFORM, options)
    # Callbacks get their arguments on JAX's CPU back end, and checkpointers look for it too.
    if "cpu" not in (jax.config.jax_platforms or "cpu").split(","):
        xla_bridge._backends["cpu"] = xla_bridge._init_backend("cpu")
    return client


def put_in_files(handle: "_native.BufferHandle", shape: tuple[int, ...], dtype: Any) -> jax.Array:
    """An array of this back end whose bytes stay in their files.

    The plugin knows the stand-in by its address. See TakeOffer in api/pjrt/python_side.h.
    """
    element = np.zeros(1, dtype)
    address = c_void_p(_native.array_address(element.view(np.uint8)))
    is_offered = library().ferry_pjrt_offer(address, c_void_p(_native.handle_address(handle)))
    try:
        array: jax.Array = jax.device_put(np.broadcast_to(element, shape)).block_until_ready()
    finally:
        is_left = library().ferry_pjrt_withdraw(address)
    if is_left or not is_offered:
        raise _native.Error("this JAX cannot take an array in a file; pass np.asarray of it")
    return array


def _allow_persistent_cache() -> None:
    """JAX caches only for a fixed list of platforms, so Ferry poses as the CPU for that check."""
    is_cache_used = compilation_cache.is_cache_used

    class Listed:
        platform = "cpu"

        def __init__(self, backend: Any) -> None:
            self._backend = backend

        def __getattr__(self, name: str) -> Any:
            return getattr(self._backend, name)

    @functools.wraps(is_cache_used)
    def is_used(backend: Any) -> bool:
        return is_cache_used(Listed(backend) if backend.platform == _rules.PLATFORM else backend)

    compilation_cache.is_cache_used = is_used


def _make_compiling_interruptible() -> None:
    compile_and_load = compiler.backend_compile_and_load

    @functools.wraps(compile_and_load)
    def watched(backend: Any, *args: Any, **kwargs: Any) -> Any:
        work = functools.partial(compile_and_load, backend, *args, **kwargs)
        if backend.platform != _rules.PLATFORM:
            return work()
        return _watching.watched(work, _watching.QUIET_COMPILE_SECONDS)

    compiler.backend_compile_and_load = watched


def _prepare_for_exit(owner: int) -> None:
    if os.getpid() == owner:  # A forked child has no thread that could end the runs.
        library().ferry_pjrt_prepare_for_exit(c_bool(_watching.is_interrupted()))


def register() -> None:
    version = (c_int64 * 3)(*map(int, hlo.get_current_version().split(".")))
    is_interrupted = c_void_p(_native.interrupt_check_address())
    library().ferry_pjrt_attach(_translate, _unlocked, is_interrupted, version)
    atexit.register(_prepare_for_exit, os.getpid())
    xla_bridge.register_plugin(_rules.PLATFORM, library_path=str(_LIBRARY), factory=_make_client)
    _rules.register(lambda: library().ferry_pjrt_platform().decode())
    _callbacks.other_users.append(lambda name: library().ferry_pjrt_uses_callback(name.encode()))
    _allow_persistent_cache()
    _make_compiling_interruptible()
