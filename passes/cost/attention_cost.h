// Whether an attention operation is a library's call or the portable loop, and what it then costs.
#pragma once

#include "absl/status/status.h"
#include "ferry/ir/attention_descriptor.h"
#include "ferry/ir/instruction.h"
#include "ferry/passes/options.h"

namespace ferry {

// The error says why no library takes it.
absl::Status CheckLibraryTakes(const Instruction& op, const CompileOptions& options);

// Of its arithmetic. For the portable form, of its blocks' traffic too.
double AttentionSeconds(const Instruction& op, const CompileOptions& options);

// cuDNN takes no mask, so one bias of these dimensions stands for both the mask and any bias.
Dims BiasDims(const Instruction& masked);

// The call that is left. `masked` has no offsets, a band that hides no row, and any bias in its
// type.
AttentionDescriptor WithMaskAsBias(const Instruction& masked);

}  // namespace ferry
