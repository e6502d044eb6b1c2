// What the rewrites of narrow-updates know about the computation that they work on.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/module.h"
#include "ferry/passes/analysis/progressions.h"

namespace ferry {

using LoopsByBody = absl::flat_hash_map<const Computation*, Instruction*>;

LoopsByBody FindLoopsByBody(const Module& module);  // The flat ones.

// A computation whose updates are being narrowed, and what its surroundings tell about it.
class UpdateScope {
 public:
  UpdateScope(Computation& computation, const LoopsByBody& loops, int64_t least_bytes);

  Computation& computation() const { return computation_; }
  const LoopsByBody& loops() const { return loops_; }
  Instruction* loop() const { return loop_; }         // Whose body it is, or null.
  int64_t trip_count() const { return trip_count_; }  // Zero if unknown.

  // Of an integer scalar that is constant, or linear in the iteration.
  std::optional<Progression> ValuesOf(const Instruction& index) const;

  // Whether it is worth a launch to spare a pass over it, and s32 can index it.
  bool IsLarge(const Shape& array) const;
  // Whether `value` is, or is part of, a version of an array that may be updated where it is.
  bool IsResident(const Instruction* value) const;
  // Whether `value` looks set to be stored. If not, it is better fused into its users.
  static bool IsKept(const Instruction& value);

  void Replace(Instruction* old, Instruction* replacement);
  void NoteChange() { changed_ = true; }
  bool changed() const { return changed_; }

 private:
  Computation& computation_;
  const LoopsByBody& loops_;
  Instruction* loop_ = nullptr;
  int64_t trip_count_ = 0;
  int64_t least_bytes_;
  bool changed_ = false;
};

}  // namespace ferry
