// Makes a value available in the memory space where a use wants it.
#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "ferry/ir/module.h"

namespace ferry {

enum class Destination : uint8_t {
  kAsItIs,
  kDevice,
  kHost,
  // On the host, for slices to be stored into. A broadcast is made there instead of being sent.
  kHostTarget,
  // Likewise, where no annotation asks for the move, so that a copy deserves a warning.
  kUnannotatedHostTarget,
};

class Mover {
 public:
  // `value` itself if each of its leaves, by number, is at its destination already. A value is
  // copied once however many uses want it moved.
  Instruction* Move(Instruction* value, absl::FunctionRef<Destination(int64_t)> destination);

  // Removes what the moves have left without a use.
  void RemoveLeftovers();

  // The host broadcasts that stand in for device ones as targets.
  const Instructions& fills() const { return fills_; }

 private:
  Instruction* MoveLeaf(Instruction* value, Destination destination);
  Instruction* RemakeOnHost(Instruction* source);

  absl::flat_hash_map<const Instruction*, Instruction*> copies_;
  Instructions leftovers_;
  Instructions fills_;
};

}  // namespace ferry
