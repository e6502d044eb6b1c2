// Executables: making them, and what they tell of themselves.

#include <tuple>
#include <utility>

#include "ferry/api/pjrt/compiling.h"
#include "ferry/api/pjrt/execute.h"
#include "ferry/api/pjrt/serving.h"
#include "ferry/support/strings.h"

// NOLINTBEGIN(readability-identifier-naming): the API's names.
struct PJRT_SerializedExecutable {
  std::string bytes;
};
struct PJRT_SerializedCompileOptions {
  std::string bytes;
};
// NOLINTEND(readability-identifier-naming)

namespace ferry::pjrt {
namespace {

absl::Status HandOver(Loaded loaded, PJRT_LoadedExecutable*& handle) {
  FERRY_RETURN_IF_ERROR(loaded.status());
  handle = loaded->release();
  return absl::OkStatus();
}

absl::Status CompileProgram(PJRT_Client_Compile_Args& args) {
  const PJRT_Program& program = *args.program;
  if (const std::string_view format(program.format, program.format_size); format != "mlir") {
    return absl::UnimplementedError(Cat("found a program in '", format, "', expected 'mlir'"));
  }
  return HandOver(Compile(*args.client, {program.code, program.code_size},
                          {args.compile_options, args.compile_options_size}),
                  args.executable);
}

// JAX reads the shardings from it.
absl::Status GiveOptimizedProgram(PJRT_Executable_OptimizedProgram_Args& args) {
  const std::string& text = args.executable->compiled->interface.shardings;
  if (text.empty())
    return absl::UnimplementedError("Ferry's executables have no form that XLA reads");
  PJRT_Program& program = *args.program;
  Give("mlir", program.format, program.format_size);
  if (program.code != nullptr) text.copy(program.code, program.code_size);
  program.code_size = text.size();
  return absl::OkStatus();
}

// Where the bytes really are, whatever kinds JAX sees.
void GiveMemoryAnalysis(PJRT_Executable_GetCompiledMemoryStats_Args& args) {
  const Program& program = *args.executable->compiled->module->program();
  PerSpace<int64_t> arguments, results, aliased, code;
  for (const Allocation& it : program.allocations) {
    if (it.argument) arguments[it.space] += it.size;
    if (it.result) results[it.space] += it.size;
    if (it.argument && it.result) aliased[it.space] += it.size;
    if (it.constants) code[it.space] += it.size;
  }
  const auto split = [&](MemorySpace space, int64_t total) {
    const int64_t boundary = arguments[space] + results[space] - aliased[space];
    return std::tuple(code[space], arguments[space], results[space], aliased[space],
                      total - boundary - code[space]);
  };
  const Footprint footprint = FootprintOf(program);
  std::tie(args.generated_code_size_in_bytes, args.argument_size_in_bytes,
           args.output_size_in_bytes, args.alias_size_in_bytes, args.temp_size_in_bytes) =
      split(MemorySpace::kDevice, footprint.device_bytes);
  std::tie(args.host_generated_code_size_in_bytes, args.host_argument_size_in_bytes,
           args.host_output_size_in_bytes, args.host_alias_size_in_bytes,
           args.host_temp_size_in_bytes) = split(MemorySpace::kHost, footprint.host_bytes);
  args.peak_memory_in_bytes = args.total_size_in_bytes = footprint.device_bytes;
}

void GiveReport(PJRT_Executable_GetCostAnalysis_Args& args) {
  PJRT_NamedValue& report = args.executable->report;
  report = {.struct_size = PJRT_NamedValue_STRUCT_SIZE, .type = PJRT_NamedValue_kString};
  Give(kReportNote, report.name, report.name_size);
  Give(args.executable->compiled->module->note(kReportNote), report.string_value,
       report.value_size);
  args.properties = &report;
  args.num_properties = 1;
}

void ServeDescriptions(PJRT_Api& api) {
  Serve(api.PJRT_Executable_Destroy, [](auto& args) { delete args.executable; });
  Serve(api.PJRT_Executable_Name, [](auto& args) {
    Give(args.executable->compiled->module->program()->name, args.executable_name,
         args.executable_name_size);
  });
  Serve(api.PJRT_Executable_NumReplicas,
        [](auto& args) { args.num_replicas = args.executable->compiled->replicas; });
  Serve(api.PJRT_Executable_NumPartitions,
        [](auto& args) { args.num_partitions = args.executable->compiled->partitions; });
  Serve(api.PJRT_Executable_NumOutputs,
        [](auto& args) { args.num_outputs = args.executable->compiled->result_shapes.size(); });
  Serve(api.PJRT_Executable_OutputElementTypes, [](auto& args) {
    auto& types =
        const_cast<std::vector<PJRT_Buffer_Type>&>(args.executable->compiled->result_types);
    GiveList(types, args.output_types, args.num_output_types);
  });
  Serve(api.PJRT_Executable_OutputDimensions, [](auto& args) {
    args.dims = args.executable->compiled->result_dims.data();
    GiveList(args.executable->compiled->result_ranks, args.dim_sizes, args.num_outputs);
  });
  Serve(api.PJRT_Executable_OutputMemoryKinds, [](auto& args) {
    args.memory_kind_sizes = args.executable->compiled->kind_name_sizes.data();
    GiveList(args.executable->compiled->kind_names, args.memory_kinds, args.num_outputs);
  });
  Serve(api.PJRT_Executable_Fingerprint, [](auto& args) {
    Give(args.executable->compiled->interface.fingerprint, args.executable_fingerprint,
         args.executable_fingerprint_size);
  });
  Serve(api.PJRT_Executable_SizeOfGeneratedCodeInBytes, [](auto& args) {
    args.size_in_bytes = 0;
    for (const KernelImage& image : args.executable->compiled->module->program()->kernels) {
      args.size_in_bytes += std::ssize(image.code);
    }
  });
  Serve(api.PJRT_Executable_GetCompiledMemoryStats, [](auto& args) { GiveMemoryAnalysis(args); });
  Serve(api.PJRT_Executable_OptimizedProgram,
        [](auto& args) { return GiveOptimizedProgram(args); });
  Serve(api.PJRT_Executable_GetCostAnalysis, [](auto& args) { GiveReport(args); });
}

void ServeSaving(PJRT_Api& api) {
  Serve(api.PJRT_Executable_Serialize, [](auto& args) -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(std::string bytes, Save(*args.executable->compiled));
    args.serialized_executable = new PJRT_SerializedExecutable{std::move(bytes)};
    args.serialized_executable_deleter = [](PJRT_SerializedExecutable* it) { delete it; };
    Give(args.serialized_executable->bytes, args.serialized_bytes, args.serialized_bytes_size);
    return absl::OkStatus();
  });
  Serve(api.PJRT_Executable_DeserializeAndLoad, [](auto& args) {
    return HandOver(
        Load(*args.client, {args.serialized_executable, args.serialized_executable_size},
             {args.overridden_serialized_compile_options,
              args.overridden_serialized_compile_options_size}),
        args.loaded_executable);
  });
  Serve(api.PJRT_Executable_GetCompileOptions, [](auto& args) {
    args.serialized_compile_options =
        new PJRT_SerializedCompileOptions{args.executable->compiled->interface.compile_options};
    args.serialized_compile_options_deleter = [](PJRT_SerializedCompileOptions* it) { delete it; };
    Give(args.serialized_compile_options->bytes, args.serialized_bytes, args.serialized_bytes_size);
  });
}

}  // namespace

void ServeExecutables(PJRT_Api& api) {
  Serve(api.PJRT_Client_Compile, [](auto& args) { return CompileProgram(args); });
  Serve(api.PJRT_LoadedExecutable_Execute, [](auto& args) { return Execute(args); });
  Serve(api.PJRT_LoadedExecutable_Destroy, [](auto& args) { delete args.executable; });
  Serve(api.PJRT_LoadedExecutable_Delete, [](auto& args) { args.executable->is_deleted = true; });
  Serve(api.PJRT_LoadedExecutable_IsDeleted,
        [](auto& args) { args.is_deleted = args.executable->is_deleted; });
  Serve(api.PJRT_LoadedExecutable_GetExecutable, [](auto& args) {
    args.executable = new PJRT_Executable{args.loaded_executable->compiled};
  });
  Serve(api.PJRT_LoadedExecutable_AddressableDevices, [](auto& args) {
    GiveList(args.executable->devices, args.addressable_devices, args.num_addressable_devices);
  });
  Serve(api.PJRT_LoadedExecutable_GetDeviceAssignment, [](auto& args) {
    Give(args.executable->assignment, args.serialized_bytes, args.serialized_bytes_size);
    args.serialized_device_assignment = nullptr;
    args.serialized_device_assignment_deleter = [](PJRT_DeviceAssignmentSerialized* /*none*/) {};
  });
  ServeDescriptions(api);
  ServeSaving(api);
}

}  // namespace ferry::pjrt
