// cuDNN takes no mask, and would make a hidden row zero. So a mask becomes a bias, and the rows
// that it hides altogether are worked out beside the call.
#pragma once

#include "ferry/ir/instruction.h"

namespace ferry {

// Builds the same results from the call that WithMaskAsBias of cost/attention_cost.h describes.
Instruction* TurnMaskIntoBias(const Instruction& masked);

}  // namespace ferry
