// The thunks for each kind of step but control flow.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "ferry/codegen/lowering/frame.h"
#include "ferry/runtime/program/steps/host_execute.h"

namespace ferry {

// On the host, that is where a host call stages its device arrays.
BySpace<int64_t> ScratchBytes(const FlowStep& step, const CompileOptions& options);

// Whether the step is a slice or an update that runs as a copy, with starts that the launching
// thread works out. Between device buffers, a kernel is better unless the copy is a plain one.
bool IsBoxCopy(const FlowStep& step, const Frame& frame);

// Appends the thunks of a step that is neither control flow nor a host call.
absl::Status LowerPlainStep(const FlowStep& step, const Frame& frame, ThunkSequence& thunks);

absl::StatusOr<std::shared_ptr<const HostCall>> LowerHostCall(const FlowStep& step,
                                                              const Frame& frame);

}  // namespace ferry
