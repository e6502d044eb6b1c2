"""One device's share of a sharded program, from jaxlib's partitioner. Importing this imports JAX.

jaxlib has no call that only partitions, and Shardy's own passes abort on a plain gradient. So the
CPU's compiler runs with its other passes off and dumps the result, and a hook stops it there.
"""

import functools
import re
import secrets
import tempfile
import threading
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax._src.interpreters import mlir
from jax._src.lib import _jax, xla_client

from ferry import _callbacks, _hlo_text, _stablehlo

# The only passes that run. The second holds the hook: one before scheduling would be a pass with an
# unpredictable name, which this list could not enable.
_PASSES = "spmd-partitioner,HLO passes after scheduling"
_HINTS = "mhlo.frontend_attributes"
_DISGUISES = {
    "_xla_compute_type": "ferry_compute_type",  # The CPU's compiler would drop it.
    _callbacks.TARGET: "xla_ffi_python_cpu_callback",  # Only these keep their sharding.
}
_hook_lock = threading.Lock()


class Share(NamedTuple):
    hlo: str
    shardings: str  # See Translation in api/pjrt/python_side.h.


@functools.cache
def _cpu_client(devices: int) -> Any:
    return xla_client.make_cpu_client(num_devices=devices)


def _disguise(op: Any) -> Any:
    """Gives annotations and callbacks the names under which the partitioner passes them on."""
    attributes = op.attributes
    hints: Any = attributes[_HINTS] if _HINTS in attributes else ()  # noqa: SIM401
    if op.name == "stablehlo.custom_call":
        target = attributes["call_target_name"].value
        if target == "annotate_device_placement":
            is_device = hints["_xla_buffer_placement"].value == "device"
            target = "MoveToDevice" if is_device else "MoveToHost"
        attributes["call_target_name"] = mlir.ir.StringAttr.get(_DISGUISES.get(target, target))
    if hints:
        renamed = {_DISGUISES.get(it.name, it.name): it.attr for it in hints}
        attributes[_HINTS] = mlir.ir.DictAttr.get(renamed)
    return mlir.ir.WalkResult.ADVANCE


def _compile_part_way(module: Any, options: Any, mark: str) -> Exception | None:
    """Gives the error that ended it, if that was not the hook's. `mark` is in the module's name."""
    try:
        from jax.extend import xla

        place = {"name": mark, "stage": xla.PipelineStage.POST_SCHEDULER, "platforms": "cpu"}
    except (ImportError, AttributeError):
        raise NotImplementedError("several devices need JAX 0.10.2 or later") from None
    stopped = threading.Event()

    def stop(proto: bytes) -> None:
        if mark.encode() in proto:  # Another thread may be compiling for the CPU.
            stopped.set()
            raise InterruptedError

    shape = (options.num_replicas, options.num_partitions)
    client = _cpu_client(shape[0] * shape[1])
    ids = np.arange(client.device_count()).reshape(shape)
    options.device_assignment = _jax.DeviceAssignment.create(ids)
    options.env_option_overrides = []
    options.executable_build_options.debug_options.xla_enable_hlo_passes_only = _PASSES
    xla.register_hlo_module_transformation(stop, **place)
    try:
        client.compile_and_load(module, _jax.DeviceList(tuple(client.devices())), options)
    except jax.errors.JaxRuntimeError as error:
        return None if stopped.is_set() else error
    finally:
        xla.clear_hlo_module_transformation(**place)
    return NotImplementedError(f"Ferry cannot use the partitioner of JAX {jax.__version__}")


@functools.cache
def _check_hook() -> None:
    """On a harmless program, since without its passes the CPU's compiler may abort on others."""
    module = mlir.ir.Module.parse("module @ferry_probe { func.func @main() { return } }")
    if error := _compile_part_way(module, _jax.CompileOptions(), "ferry_probe"):
        raise error


def _run_partitioner(module: Any, options: Any, mark: str) -> Any:
    with _hook_lock, tempfile.TemporaryDirectory() as folder:
        _check_hook()
        debug = options.executable_build_options.debug_options
        debug.xla_dump_to, debug.xla_dump_hlo_pass_re = folder, "^spmd-partitioning$"
        debug.xla_dump_hlo_module_re = debug.xla_dump_hlo_pipeline_re = ".*"
        debug.xla_dump_hlo_as_proto = debug.xla_enable_dumping = True
        debug.xla_dump_hlo_as_text = debug.xla_dump_compress_protos = False
        debug.xla_dump_max_hlo_modules = -1
        error = _compile_part_way(module, options, mark)
        dumps = list(Path(folder).glob("*after_spmd-partitioning*.hlo.pb"))
        if not dumps:
            raise error or NotImplementedError("jaxlib has not partitioned the program")
        dump = dumps[0].read_bytes()
    # The module is all that an HloProto holds here: after a tag, and a length in bytes of 7 bits.
    start = next(i for i in range(1, 11) if dump[i] < 0x80) + 1
    return xla_client.XlaComputation(dump[start:]).as_hlo_module()


def _describe_shardings(hlo: Any, name: str, signature: Any) -> str:
    parameters = ", ".join(f"%a{i}: {it}" for i, it in enumerate(signature.inputs))
    outputs = ", ".join(map(str, signature.results))
    results = ", ".join(f"%r{i}" for i in range(len(signature.results)))
    module = mlir.ir.Module.parse(f"""
        func.func @main({parameters}) -> ({outputs}) {{
          {results and f"{results} ="} stablehlo.custom_call @ferry_executable() : () -> ({outputs})
          "func.return"({results}) : ({outputs}) -> ()
        }}""")
    attributes = module.operation.attributes
    attributes["sym_name"] = mlir.ir.StringAttr.get(name)

    def encode(sharding: Any) -> Any:
        return mlir.ir.StringAttr.get(sharding.SerializeToString())

    if hlo.spmd_output_sharding is not None:
        attributes["mhlo.spmd_output_sharding"] = encode(hlo.spmd_output_sharding)
    if hlo.spmd_parameters_shardings:
        encoded = list(map(encode, hlo.spmd_parameters_shardings))
        attributes["mhlo.spmd_parameters_shardings"] = mlir.ir.ArrayAttr.get(encoded)
    return str(module)


def partition(stablehlo: bytes, options: Any) -> Share:
    """`options` are JAX's for this program, and are used up."""
    counts = f"replica_count={options.num_replicas}, num_partitions={options.num_partitions}"
    with mlir.make_ir_context() as context, mlir.ir.Location.unknown():
        module = _jax.mlir.deserialize_portable_artifact(stablehlo, context)
        if any(it.encode() in stablehlo for it in ("annotate_device_placement", *_DISGUISES)):
            module.operation.walk(_disguise)
        attributes = module.operation.attributes
        name = attributes["sym_name"].value if "sym_name" in attributes else "main"
        mark = f"_ferry{secrets.token_hex(8)}"
        attributes["sym_name"] = mlir.ir.StringAttr.get(name + mark)
        signature = mlir.ir.SymbolTable(module.operation)["main"].type
        hlo = _run_partitioner(module, options, mark)
        text = _hlo_text.from_module(hlo).replace(mark, "", 1)
        for name_here, disguise in _DISGUISES.items():
            text = text.replace(disguise, name_here)
        text = re.sub(r"^HloModule [^,\s]+", rf"\g<0>, {counts}", text, count=1)
        return Share(text, _describe_shardings(hlo, name, signature))


def from_lowered(lowered: Any) -> str:
    module = lowered.compiler_ir("stablehlo")
    main = mlir.ir.SymbolTable(module.operation)["main"]

    def are_open(side: str, count: int) -> list[bool]:
        stated = main.attributes[side] if side in main.attributes else [{}] * count
        return ["sdy.sharding" not in it and "mhlo.sharding" not in it for it in stated] or [False]

    options = _jax.CompileOptions()
    options.num_partitions = module.operation.attributes["mhlo.num_partitions"].value
    if options.num_partitions == 1:
        return _stablehlo.to_hlo(str(module).encode())
    build = options.executable_build_options
    build.use_spmd_partitioning = True
    build.use_shardy_partitioner = any(
        it.name == "sdy.mesh" for it in (op.operation for op in module.body)
    )
    build.allow_spmd_sharding_propagation_to_parameters = are_open(
        "arg_attrs", len(main.type.inputs)
    )
    build.allow_spmd_sharding_propagation_to_output = are_open("res_attrs", len(main.type.results))
    return partition(_hlo_text.serialize(module), options).hlo
