// Steps as plain data. Each kind's struct is what its thunk is made from, and stands beside it.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "ferry/runtime/program/steps/attention_thunk.h"
#include "ferry/runtime/program/steps/collective_thunk.h"
#include "ferry/runtime/program/steps/control_flow.h"
#include "ferry/runtime/program/steps/convolution_thunk.h"
#include "ferry/runtime/program/steps/custom_call_thunk.h"
#include "ferry/runtime/program/steps/disk_thunk.h"
#include "ferry/runtime/program/steps/grouped_gemm.h"
#include "ferry/runtime/program/steps/host_execute.h"
#include "ferry/runtime/program/steps/kernel_thunk.h"
#include "ferry/runtime/program/steps/lapack_thunk.h"
#include "ferry/runtime/program/steps/library_thunks.h"
#include "ferry/runtime/program/steps/memory_thunks.h"

namespace ferry {

// A step of any kind, with its bodies, as a file holds it.
struct StepData {
  using Kind = std::variant<std::monostate
#define FERRY_STEP(name, ...) , name
#include "ferry/runtime/program/steps/step_kinds.def"
                            >;

  // Always true, so that a Thunk::ToData can return it.
  bool Set(Kind step) {
    kind = std::move(step);
    return true;
  }

  std::string name;
  std::vector<ResourceUse> resources;
  Kind kind;
  std::vector<std::vector<StepData>> bodies;
};

// Fails for an embedder's own kind of thunk.
absl::StatusOr<std::vector<StepData>> ToData(const ThunkSequence& thunks);
absl::StatusOr<ThunkSequence> ToThunks(std::vector<StepData> steps);

}  // namespace ferry
