// Compiles a module for a platform and runs it there.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ferry/api/arrays/array_source.h"
#include "ferry/ir/module.h"
#include "ferry/passes/options.h"
#include "ferry/runtime/execution/executor.h"
#include "ferry/tools/ferry-run/statistics.h"
#include "ferry/tools/flags.h"

namespace ferry {

struct RunSettings {
  std::optional<Platform> platform;  // Unset: a GPU if there is one, else the host.
  DeviceOptions device;
  CompileOptions options;
  std::optional<MachineDescription> machine;
  std::string cache_folder;
  std::string save_file;
  std::string trace_file;
  int64_t repeat = 1;
  std::optional<uint64_t> shuffle;
  bool check_uses = false;
  bool profiler_ranges = false;
};

// The flags that fill `settings`. --platform is in main.cc, since it may also name the interpreter.
std::vector<Flag> RunFlags(RunSettings& settings);

// Prints which platform it opened if the choice was Ferry's, and why if a GPU was passed over.
absl::StatusOr<std::shared_ptr<Executor>> OpenExecutor(const RunSettings& settings);
void ShowWarnings(Device& device);

// A module with the parameters and the result of a saved executable, for making its arguments.
absl::StatusOr<std::unique_ptr<Module>> SignatureOfSaved(std::string_view bytes);

// `saved`, unless it is empty, is loaded in place of compiling the module.
//
// `take` gets the results of the first run. Later runs are timed, and feed each donated argument
// with the result that replaced it, as a training loop would.
absl::Status CompileAndRun(const Module& module, std::string_view saved,
                           const std::vector<ArraySource>& arguments, const RunSettings& settings,
                           Statistics& statistics,
                           absl::FunctionRef<absl::Status(const std::vector<ArraySource>&)> take);

}  // namespace ferry
