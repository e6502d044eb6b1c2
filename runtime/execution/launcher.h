#pragma once

#include "absl/status/status.h"
#include "ferry/runtime/execution/lanes.h"
#include "ferry/runtime/execution/loaded_program.h"
#include "ferry/runtime/execution/run_options.h"

namespace ferry {

// One run: takes its memory, enqueues the steps from this thread, and waits until every lane and
// every host computation is idle, whatever has failed.
absl::Status Launch(const LoadedProgram& loaded, Lanes& lanes, Binder bind,
                    const RunOptions& options);

}  // namespace ferry
