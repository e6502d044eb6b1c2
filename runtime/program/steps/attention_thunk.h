// The step that calls the platform's AttentionLibrary.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ferry/ir/attention.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

// `results` are the output and the statistics, or the three gradients.
std::unique_ptr<Thunk> MakeAttentionThunk(std::string name, const AttentionDescriptor& attention,
                                          const AttentionOperands<Slice>& operands,
                                          std::vector<Slice> results, Slice scratch);

struct AttentionStep {
  AttentionDescriptor attention;
  AttentionOperands<Slice> operands;
  std::vector<Slice> results;
  Slice scratch;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

}  // namespace ferry
