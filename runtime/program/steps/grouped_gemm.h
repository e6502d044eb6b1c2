// The step that runs a grouped product. The launching thread reads the sizes and hands the
// platform's BLAS a product for each group, so every platform runs the same list.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "ferry/ir/grouped_gemm_descriptor.h"
#include "ferry/runtime/library/libraries.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

int64_t GroupedGemmScratchBytes(const GroupedGemmDescriptor& grouped, Platform platform);

struct GroupedGemmSlices {
  Slice a;
  Slice b;
  Slice sizes;
  Slice c;
  Slice scratch;
};

std::unique_ptr<Thunk> MakeGroupedGemmThunk(std::string name, const GroupedGemmDescriptor& grouped,
                                            const GroupedGemmSlices& slices);

struct GroupedGemmStep {
  GroupedGemmDescriptor grouped;
  GroupedGemmSlices slices;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

}  // namespace ferry
