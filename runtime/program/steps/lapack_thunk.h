// The step that calls a LapackLibrary.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ferry/ir/lapack_descriptor.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

// The slices are those of SignatureOf, for the whole batch. On a GPU, a routine that its library
// lacks runs on the CPU, for which the launching thread waits.
std::unique_ptr<Thunk> MakeLapackThunk(std::string name, const LapackDescriptor& call,
                                       std::vector<Slice> operands, std::vector<Slice> results);

struct LapackStep {
  LapackDescriptor call;
  std::vector<Slice> operands, results;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

}  // namespace ferry
