// All that a program needs to compile HLO and run it:
//
//   FERRY_ASSIGN_OR_RETURN(auto executor, ferry::OpenExecutor());
//   FERRY_ASSIGN_OR_RETURN(auto executable, ferry::Compile(executor, {"model.hlo", text}));
//   FERRY_ASSIGN_OR_RETURN(auto results, executable->Run({argument}));
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "ferry/api/compiler.h"
#include "ferry/api/saving.h"
#include "ferry/ir/source.h"
#include "ferry/runtime/execution/executable.h"
#include "ferry/support/status.h"

namespace ferry {

// "host" or "cpu", "simt", "cuda" or "rocm".
std::optional<Platform> ParsePlatform(std::string_view name);

// Without a platform: a GPU if there is one, else the host, with a warning if the GPU cannot be
// used.
absl::StatusOr<std::shared_ptr<Executor>> OpenExecutor(std::optional<Platform> platform = {},
                                                       const DeviceOptions& options = {});

// `options`, with the target, the libraries, the rates and the memory that `device` has; see
// api/machine/this_machine.h. A program's arguments count towards its memory, so say how many of
// their bytes are on the device already.
absl::StatusOr<CompileOptions> OptionsFor(Device& device, CompileOptions options = {},
                                          int64_t resident_argument_bytes = 0);

// From HLO text, with the default pipeline.
absl::StatusOr<std::unique_ptr<Executable>> Compile(std::shared_ptr<Executor> executor,
                                                    SourceFile source, CompileOptions options = {});

// The compiler's options come from OptionsFor. Rewrites `module` and adds its warnings.
absl::StatusOr<std::unique_ptr<Executable>> Compile(std::shared_ptr<Executor> executor,
                                                    Module& module, const Compiler& compiler);

}  // namespace ferry
