// What fusion must leave alone, so that later phases can run it without a kernel.
#pragma once

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/module.h"

namespace ferry {

class FusionBoundaries {
 public:
  explicit FusionBoundaries(const Module& module);

  bool IsFusible(const Instruction& instruction) const;

  // Whether it is integer arithmetic that the launching thread evaluates: part of a loop counter, a
  // condition, or the offset of a view or a transfer. It stays, though kernels may repeat it.
  bool IsLaunchScalar(const Instruction& instruction) const {
    return launch_scalars_.contains(&instruction);
  }

 private:
  // Whether it reads or writes whole leading-dimension slices of a loop's state, as a scan does.
  bool IsScanSlice(const Instruction& instruction) const;
  void MarkLaunchScalarsOf(const Instruction& instruction);
  void MarkLoopControl(const Instruction& loop);
  void MarkLaunchScalar(const Instruction* value);

  absl::flat_hash_set<const Instruction*> loop_state_;  // Its slots, as they are and as updated.
  absl::flat_hash_set<const Instruction*> launch_scalars_;
};

}  // namespace ferry
