// What collectives compute on a single device. See ir/devices.h for several.
#pragma once

#include "ferry/ir/instruction.h"

namespace ferry {

// On a single device a collective's result is its operands or, if nothing is sent to it, zero.
inline bool PassesOperandsOn(const Instruction& collective) {
  if (collective.Is(Opcode::kCollectivePermute)) {
    return !collective.attrs<CollectiveAttrs>().groups.empty();
  }
  return !collective.operands().empty();
}

}  // namespace ferry
