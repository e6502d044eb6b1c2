#include "ferry/api/ferry_c.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "ferry/api/c/conversions.h"
#include "ferry/api/c/handles.h"
#include "ferry/api/compiled_module.h"
#include "ferry/api/ferry.h"
#include "ferry/ir/parser.h"
#include "ferry/runtime/program/errors.h"
#include "ferry/runtime/program/traffic.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/files.h"
#include "ferry/support/progress.h"
#include "ferry/support/strings.h"

struct FerryExecutable {
  std::unique_ptr<ferry::CompiledModule> compiled;
  std::unique_ptr<ferry::Executable> executable;
  std::vector<FerryShape> parameters;
  std::vector<FerryShape> results;
  ferry::MemoryLimits limits;
};

struct FerryEvent {
  std::shared_ptr<ferry::Completion> completion;
};

namespace ferry {
namespace {

// The caller's struct may be from an older or a newer header.
template <typename Struct>
size_t CommonSize(const Struct& theirs) {
  return std::min(theirs.struct_size, sizeof(Struct));
}

MemorySpace SpaceFromC(FerrySpace space) {
  const auto* found = std::ranges::find(kSpaces, space, SpaceToC);
  return found != kSpaces.end() ? *found : MemorySpace::kDevice;
}

absl::StatusOr<Shape> ShapeFromC(const FerryShape& shape) {
  const std::string_view spelling = shape.type != nullptr ? shape.type : "";
  const std::optional<ElementType> type = ParseElementType(spelling);
  if (!type) return absl::InvalidArgumentError(Cat("unknown element type '", spelling, "'"));
  if (shape.rank > 0 && shape.dims == nullptr) {
    return absl::InvalidArgumentError(Cat("a shape of rank ", shape.rank, " has no dimensions"));
  }
  const DimSpan dims(shape.dims, shape.rank);
  int64_t bytes = ByteWidth(*type);
  for (const int64_t dim : dims) {
    if (dim < 0 || __builtin_mul_overflow(bytes, dim, &bytes)) {
      return absl::InvalidArgumentError(Cat("dimension ", dim, " is negative or too large"));
    }
  }
  return Shape(*type, dims).WithSpace(SpaceFromC(shape.space));
}

absl::StatusOr<std::optional<Platform>> PlatformFromC(const char* name) {
  if (name == nullptr) return std::nullopt;
  if (const std::optional<Platform> platform = ParsePlatform(name)) return platform;
  return absl::InvalidArgumentError(
      Cat("unknown platform '", name, "', expected host, cuda, rocm or simt"));
}

absl::StatusOr<Compiler> CompilerFor(Device& device, const FerryCompileOptions& given) {
  if (given.device_memory_limit < 0 || given.host_memory_limit < 0 || given.disk_limit < 0 ||
      given.resident_argument_bytes < 0) {
    return absl::InvalidArgumentError("a memory limit or a count of bytes is negative");
  }
  CompileOptions options;
  if (given.spill_directory != nullptr) options.spill_directory = given.spill_directory;
  if (given.disk_limit > 0) options.disk_limit = given.disk_limit;
  FERRY_ASSIGN_OR_RETURN(options, OptionsFor(device, options, given.resident_argument_bytes));
  if (given.device_memory_limit > 0) options.device_memory_limit = given.device_memory_limit;
  if (given.host_memory_limit > 0) options.host_memory_limit = given.host_memory_limit;
  if (given.forbids_host_memory) options.host_memory_limit = 0;
  options.exact_f32 = given.exact_f32;
  Compiler compiler(std::move(options));
  if (given.cache_folder != nullptr) compiler.set_cache_folder(given.cache_folder);
  return compiler;
}

absl::Status HandOverCompiled(const std::shared_ptr<Executor>& executor,
                              std::unique_ptr<CompiledModule> compiled, const MemoryLimits& limits,
                              FerryExecutable** handle) {
  auto made = std::make_unique<FerryExecutable>();
  made->limits = limits;
  FERRY_ASSIGN_OR_RETURN(made->executable, Executable::Load(executor, compiled->program()));
  made->compiled = std::move(compiled);
  const Program& program = made->executable->program();
  std::ranges::transform(program.argument_shapes, std::back_inserter(made->parameters), ShapeToC);
  std::ranges::transform(program.result_shapes, std::back_inserter(made->results), ShapeToC);
  *handle = made.release();
  return absl::OkStatus();
}

// The buffers for a run, in their homes. Moves the handles along, and empties the donated ones.
absl::StatusOr<std::vector<Buffer>> TakeArguments(const Executable& executable,
                                                  absl::Span<FerryBuffer* const> handles) {
  std::vector<Buffer> arguments;
  arguments.reserve(handles.size());
  for (const FerryBuffer* handle : handles) {
    absl::StatusOr<Buffer> buffer =
        handle != nullptr ? handle->Get() : absl::InvalidArgumentError("the buffer is null");
    if (!buffer.ok()) {
      return absl::InvalidArgumentError(
          Cat("parameter ", arguments.size(), ": ", buffer.status().message()));
    }
    arguments.push_back(*std::move(buffer));
  }
  FERRY_RETURN_IF_ERROR(executable.MoveToHomes(arguments));
  for (const int64_t leaf : executable.program().rehomed_arguments) {
    handles[leaf]->MoveTo(arguments[leaf]);
  }
  for (size_t i = 0; i < handles.size(); ++i) {
    if (handles[i]->space() == MemorySpace::kDisk || arguments[i].shape().on_disk()) {
      handles[i]->MoveTo(arguments[i]);
    }
  }
  for (const Allocation& allocation : executable.program().allocations) {
    if (allocation.argument && allocation.result) handles[*allocation.argument]->Donate();
  }
  return arguments;
}

absl::Status CheckRoom(const FerryExecutable& compiled, size_t result_count) {
  if (result_count == compiled.results.size()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Cat("found room for ", result_count, " results, expected ", compiled.results.size()));
}

absl::Status Execute(const FerryExecutable& compiled, absl::Span<FerryBuffer* const> handles,
                     absl::Span<FerryBuffer*> results, void* native_stream, RunStatistics& counts) {
  FERRY_RETURN_IF_ERROR(CheckRoom(compiled, results.size()));
  const Executable& executable = *compiled.executable;
  std::unique_ptr<Stream> stream;
  if (native_stream != nullptr) {
    FERRY_ASSIGN_OR_RETURN(stream, executable.executor()->device().WrapStream(native_stream));
  }
  RunOptions options = {.stream = stream.get(), .limits = compiled.limits, .statistics = &counts};
  const std::shared_ptr<Progress> progress = Progress::OfThisThread();
  if (progress != nullptr) {
    FERRY_RETURN_IF_ERROR(progress->Begin(Cat("running ", executable.program().name)));
    options.cancel = &progress->is_cancelled();
  }
  FERRY_ASSIGN_OR_RETURN(std::vector<Buffer> arguments, TakeArguments(executable, handles));
  FERRY_ASSIGN_OR_RETURN(std::vector<Buffer> made, executable.Run(std::move(arguments), options));
  for (size_t i = 0; i < made.size(); ++i) results[i] = new FerryBuffer(std::move(made[i]));
  return absl::OkStatus();
}

}  // namespace

// C linkage makes these the functions that the header declares outside the namespace.
extern "C" {

int ferry_api_version() { return FERRY_API_VERSION; }

int ferry_error_code(const FerryError* error) { return static_cast<int>(error->code); }
const char* ferry_error_message(const FerryError* error) { return error->message.c_str(); }

FerryError* ferry_error_create(int code, const char* message) {
  return new FerryError{
      code != 0 ? static_cast<absl::StatusCode>(code) : absl::StatusCode::kUnknown,
      message != nullptr ? message : ""};
}

void ferry_error_destroy(FerryError* error) { delete error; }

FerryError* ferry_device_open(const char* platform, int ordinal, FerryDevice** device) {
  return Guard(device, [&]() -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(const std::optional<Platform> parsed, PlatformFromC(platform));
    FERRY_ASSIGN_OR_RETURN(auto executor, OpenExecutor(parsed, {.ordinal = ordinal}));
    *device = new FerryDevice{std::move(executor)};
    return absl::OkStatus();
  });
}

const char* ferry_device_platform(const FerryDevice* device) {
  return CString(Spelling(device->executor->device().description().platform));
}

const char* ferry_device_name(const FerryDevice* device) {
  return device->executor->device().description().name.c_str();
}

void* ferry_device_stream(const FerryDevice* device) {
  return device->executor->buffer_stream().native_handle();
}

FerryError* ferry_device_synchronize(const FerryDevice* device) {
  return Guard(device, [&] { return device->executor->buffer_stream().Synchronize(); });
}

FerryError* ferry_device_take_warnings(const FerryDevice* device) {
  return Guard(device, [&] {
    const std::vector<std::string> warnings = device->executor->device().TakeWarnings();
    return warnings.empty() ? absl::OkStatus() : absl::UnknownError(absl::StrJoin(warnings, "\n"));
  });
}

void ferry_device_destroy(FerryDevice* device) { delete device; }

FerryError* ferry_buffer_create(const FerryDevice* device, const FerryShape* shape,
                                const void* bytes, FerryBuffer** buffer) {
  return Guard(device && shape && buffer, [&]() -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(const Shape checked, ShapeFromC(*shape));
    return HandOver(bytes != nullptr ? Buffer::FromBytes(device->executor, checked, bytes)
                                     : Buffer::Allocate(device->executor, checked),
                    buffer);
  });
}

FerryError* ferry_buffer_wrap(const FerryDevice* device, const FerryShape* shape, void* data,
                              FerryBuffer** buffer) {
  return Guard(device && shape && buffer, [&]() -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(const Shape checked, ShapeFromC(*shape));
    if (checked.on_disk()) return absl::InvalidArgumentError("memory to wrap is not on the disk");
    if (data == nullptr && checked.byte_size() > 0) {
      return absl::InvalidArgumentError("the memory to wrap is null");
    }
    FERRY_RETURN_IF_ERROR(HandOver(Buffer::Wrap(device->executor, checked, data), buffer));
    (*buffer)->Anchor();
    return absl::OkStatus();
  });
}

FerryError* ferry_buffer_copy(const FerryBuffer* buffer, FerrySpace space, FerryBuffer** copy) {
  return Guard(buffer && copy, [&]() -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(const Buffer original, buffer->Get());
    return HandOver(original.CopyTo(SpaceFromC(space)), copy);
  });
}

FerryError* ferry_buffer_share(const FerryBuffer* buffer, FerryBuffer** shared) {
  return Guard(buffer && shared, [&] { return HandOver(buffer->Get(), shared); });
}

FerryError* ferry_buffer_read(const FerryBuffer* buffer, void* bytes, size_t size) {
  return Guard(buffer && (bytes || size == 0), [&]() -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(const Buffer source, buffer->Get());
    if (size == source.memory().size) return source.ToBytes(bytes);
    return absl::InvalidArgumentError(
        Cat("found room for ", size, " bytes, expected ", source.memory().size));
  });
}

FerryShape ferry_buffer_shape(const FerryBuffer* buffer) {
  FerryShape shape = ShapeToC(buffer->shape);
  shape.space = SpaceToC(buffer->space());
  return shape;
}

bool ferry_buffer_is_donated(const FerryBuffer* buffer) { return !buffer->Get().ok(); }

void* ferry_buffer_data(const FerryBuffer* buffer) {
  buffer->Anchor();
  const absl::StatusOr<Buffer> held = buffer->Get();
  return held.ok() ? held->memory().data : nullptr;
}

FerryError* ferry_buffer_await_readers(const FerryBuffer* buffer) {
  return Guard(buffer, [&] {
    const absl::StatusOr<Buffer> held = buffer->Get();
    return held.ok() ? held->executor()->device().AwaitAllWork() : absl::OkStatus();
  });
}

void ferry_buffer_release(FerryBuffer* buffer) { buffer->Donate(); }
void ferry_buffer_destroy(FerryBuffer* buffer) { delete buffer; }

FerryError* ferry_compile(const FerryDevice* device, const char* hlo, size_t size,
                          const FerryCompileOptions* options, FerryExecutable** executable) {
  return Guard(device && hlo && executable, [&]() -> absl::Status {
    FerryCompileOptions given = {};
    if (options != nullptr) {
      if (options->struct_size == 0) return absl::InvalidArgumentError("struct_size is not set");
      std::memcpy(&given, options, CommonSize(*options));
    }
    FERRY_ASSIGN_OR_RETURN(const Compiler compiler, CompilerFor(device->executor->device(), given));
    const char* name = given.file_name != nullptr ? given.file_name : "<hlo>";
    FERRY_ASSIGN_OR_RETURN(auto module, ParseModule({name, std::string(hlo, size)}));
    FERRY_ASSIGN_OR_RETURN(auto compiled, CompiledModule::Compile(std::move(module), compiler));
    return HandOverCompiled(
        device->executor, std::move(compiled),
        {compiler.options().device_memory_limit, compiler.options().host_memory_limit}, executable);
  });
}

FerryError* ferry_executable_save(const FerryExecutable* executable, const char* path) {
  return Guard(executable && path, [&]() -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(const std::string bytes, executable->compiled->Save());
    return WriteFile(path, bytes);
  });
}

FerryError* ferry_executable_load(const FerryDevice* device, const char* path,
                                  FerryExecutable** executable) {
  return ferry_executable_load_spilling(device, path, nullptr, executable);
}

FerryError* ferry_executable_load_spilling(const FerryDevice* device, const char* path,
                                           const char* spill_directory,
                                           FerryExecutable** executable) {
  return Guard(device && path && executable, [&]() -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
    auto compiled = CompiledModule::Load(bytes, device->executor->device(),
                                         spill_directory != nullptr ? spill_directory : "");
    FERRY_RETURN_IF_ERROR(WithContext(path, compiled.status()));
    return HandOverCompiled(device->executor, *std::move(compiled), {}, executable);
  });
}

bool ferry_executable_rehomes_parameter(const FerryExecutable* executable, size_t leaf) {
  return std::ranges::binary_search(executable->executable->program().rehomed_arguments, leaf);
}

bool ferry_executable_rehomes_result(const FerryExecutable* executable, size_t leaf) {
  return std::ranges::binary_search(executable->executable->program().rehomed_results, leaf);
}

int64_t ferry_executable_peak_bytes(const FerryExecutable* executable, FerrySpace space) {
  const Footprint footprint = FootprintOf(executable->executable->program());
  if (space == FERRY_SPACE_DISK) return footprint.disk_bytes;
  return space == FERRY_SPACE_HOST ? footprint.host_bytes : footprint.device_bytes;
}

bool ferry_executable_is_bounded_by(const FerryExecutable* executable, int64_t bytes) {
  const std::optional<int64_t> traffic = TrafficOf(executable->executable->program());
  return traffic && *traffic <= bytes;
}

const FerryShape* ferry_executable_parameters(const FerryExecutable* executable, size_t* count) {
  *count = executable->parameters.size();
  return executable->parameters.data();
}

const FerryShape* ferry_executable_results(const FerryExecutable* executable, size_t* count) {
  *count = executable->results.size();
  return executable->results.data();
}

const char* ferry_executable_warnings(const FerryExecutable* executable) {
  return executable->compiled->warnings().c_str();
}

const char* ferry_executable_report(const FerryExecutable* executable) {
  return executable->compiled->note(kReportNote).c_str();
}

void ferry_executable_destroy(FerryExecutable* executable) { delete executable; }

FerryError* ferry_parse_size(const char* text, int64_t* bytes) {
  return Guard(text && bytes, [&] {
    const std::optional<int64_t> size = ParseByteSize(text);
    if (!size) return absl::InvalidArgumentError(Cat("'", text, "' is not a size such as 1.5GiB"));
    *bytes = *size;
    return absl::OkStatus();
  });
}

FerryError* ferry_execute(const FerryExecutable* executable, FerryBuffer* const* arguments,
                          size_t argument_count, FerryBuffer** results, size_t result_count,
                          void* stream, FerryStatistics* statistics) {
  const bool has_arrays = (arguments || argument_count == 0) && (results || result_count == 0);
  return Guard(executable && has_arrays, [&]() -> absl::Status {
    RunStatistics counts;
    FERRY_RETURN_IF_ERROR(
        Execute(*executable, {arguments, argument_count}, {results, result_count}, stream, counts));
    if (statistics == nullptr) return absl::OkStatus();
    const FerryStatistics all = {
        statistics->struct_size, counts.device_peak_bytes, counts.host_peak_bytes,
        counts.h2d_bytes,        counts.d2h_bytes,         counts.host_compute_calls,
        counts.disk_peak_bytes,  counts.disk_read_bytes,   counts.disk_write_bytes};
    std::memcpy(statistics, &all, CommonSize(all));
    return absl::OkStatus();
  });
}

FerryError* ferry_execute_async(const FerryExecutable* executable, FerryBuffer* const* arguments,
                                size_t argument_count, FerryBuffer** results, size_t result_count,
                                FerryEvent** done) {
  const bool has_arrays = (arguments || argument_count == 0) && (results || result_count == 0);
  return Guard(executable && has_arrays, [&]() -> absl::Status {
    FERRY_RETURN_IF_ERROR(CheckRoom(*executable, result_count));
    FERRY_ASSIGN_OR_RETURN(std::vector<Buffer> taken,
                           TakeArguments(*executable->executable, {arguments, argument_count}));
    FERRY_ASSIGN_OR_RETURN(PendingRun run, executable->executable->RunAsync(
                                               std::move(taken), {.limits = executable->limits}));
    for (size_t i = 0; i < result_count; ++i)
      results[i] = new FerryBuffer(std::move(run.results[i]));
    if (done != nullptr) *done = new FerryEvent{std::move(run.done)};
    return absl::OkStatus();
  });
}

bool ferry_event_is_ready(const FerryEvent* event) { return event->completion->is_ready(); }

FerryError* ferry_event_wait(const FerryEvent* event) {
  return Guard(event, [&] { return event->completion->Await(); });
}

void ferry_event_destroy(FerryEvent* event) { delete event; }

}  // extern "C"
}  // namespace ferry
