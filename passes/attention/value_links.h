// The ways in which a value reaches another place unchanged: through a barrier, as a loop's
// invariant, or on a stack from a forward scan to its backward scan.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/passes/analysis/scan_pairs.h"
#include "ferry/passes/attention/frames.h"

namespace ferry::attention {

// An array, and what its elements stand for.
struct View {
  Instruction* source = nullptr;
  Frame frame;
};

class ValueLinks {
 public:
  explicit ValueLinks(const Module& module);

  // The earlier name of the same value, or null.
  Instruction* OriginOf(const Instruction& value) const;
  // The later names that `value` gets by way of one user. Empty if that does anything else with it.
  Instructions HandedOnBy(const Instruction& value, const Instruction& user) const;

  // Goes back through links, reshapes, transposes and broadcasts.
  View SourceOf(View view) const;
  // Whether they hold the same numbers, up to conversions between floats of 16 bits or more.
  bool AreAlike(const View& a, const View& b) const;

  // Orders values after their operands and their origins.
  int64_t PositionOf(const Instruction& value) const { return positions_.at(&value); }
  bool DependsOn(const Instruction& value, const Instruction& earlier) const;

  // Makes values known in `computation`, by new invariant slots and stacks. Null for one that has
  // no way there, and for null.
  Instructions Bring(Instructions values, Computation* computation) const;

 private:
  View UnroundedSourceOf(View view) const;
  bool ComputeAlike(const Instruction* a, const Instruction* b, int& budget) const;
  void Number(const Computation& computation);

  std::vector<ScanPair> pairs_;
  absl::flat_hash_map<const Computation*, Instruction*> loops_;    // By body.
  absl::flat_hash_map<const Instruction*, Instruction*> written_;  // By a read of its stack.
  absl::flat_hash_map<const Instruction*, Instructions> reads_;    // By the update of their stack.
  absl::flat_hash_map<const Instruction*, int64_t> positions_;
};

// Goes back through reshapes, transposes and broadcasts alone.
View SkipRearrangements(View view);

// Whether its elements are floats of 16 bits or more.
bool IsWideFloat(const Shape& shape);

// Whether it at most rounds its operand to another float of 16 bits or more.
bool OnlyRounds(const Instruction& instruction);

}  // namespace ferry::attention
