// Index maps: how a tile of an instruction's work follows from tiles of its operands.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ferry/ir/instruction.h"

namespace ferry {

inline constexpr int64_t kNoAxis = -1;

// Positions beyond each end of a tile.
struct Halo {
  int64_t before = 0;
  int64_t after = 0;
  friend bool operator==(const Halo&, const Halo&) = default;
};

// One way to divide an instruction. The same fraction of each named axis makes a tile, so the axes
// may differ in length, as on the two sides of a reshape or of a stride.
struct Split {
  bool is_reduced() const { return result_axis == kNoAxis; }

  // Without one, each tile gives a partial result of the whole shape, and `combiner` folds them.
  int64_t result_axis = kNoAxis;
  Dims operand_axes;  // Without one, every tile reads all of that operand.
  // Set where a window slides along the axis: what it reads of operand 0 around the tile.
  std::optional<Halo> window;
  Opcode combiner = Opcode::kAdd;
};

// Empty for what has effects, touches the host or has no such map. Plans name splits by position.
std::vector<Split> SplitsOf(const Instruction& instruction);

// A broadcast, an iota, or a little arithmetic on those, such as a mask. A tile of one is made
// wherever it is needed, so it ties no users together.
bool IsGenerator(const Instruction& value);

// Whether it works on many elements for each one that it reads, as a matrix product does.
bool IsHeavy(const Instruction& instruction);

// The opcode of a computation that only applies a commutative operation to its two parameters.
std::optional<Opcode> SimpleCombiner(const Computation& computation);

}  // namespace ferry
