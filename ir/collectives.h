// What collectives compute on a single device. See ir/devices.h for several.
#pragma once

#include "ferry/ir/instruction.h"

namespace ferry {

// Whether its result is its operands. Otherwise nothing is sent to the device, and it gets zero.
inline bool PassesOperandsOn(const Instruction& collective) {
  if (collective.Is(Opcode::kCollectivePermute)) {
    return !collective.attrs<CollectiveAttrs>().groups.empty();
  }
  return !collective.operands().empty();
}

}  // namespace ferry
