// How instructions move elements, in terms of row-major positions rather than of dimensions.
#pragma once

#include <cstdint>
#include <optional>

#include "ferry/ir/instruction.h"
#include "ferry/passes/target.h"

namespace ferry {

// The shape of an array, or of the first of a variadic reduction's results.
const Shape& ArrayShape(const Instruction& instruction);
inline int64_t ElementCount(const Instruction& instruction) {
  return ArrayShape(instruction).element_count();
}

// Whether position p of the result is made from position p of that operand alone.
bool PreservesPositions(const Instruction& instruction, int64_t operand);

// Whether the result is a run of its operand's bytes: a reshape or a contiguous slice.
bool IsContiguousView(const Instruction& instruction);

// An array divided into rows, each of which a reduction folds or a broadcast fills.
struct RowGeometry {
  // Of an array with `dims` whose rows run along the dimensions `along`.
  static RowGeometry Of(DimSpan dims, DimSpan along);

  bool runs_along(int64_t group) const {
    return (std::ssize(groups) - group) % 2 == (minor_is_along ? 1 : 0);
  }
  int64_t row_count() const;
  int64_t row_length() const;

  friend bool operator==(const RowGeometry&, const RowGeometry&) = default;

  // Neighbouring dimensions with the same role, merged, so that the roles alternate.
  Dims groups;
  bool minor_is_along = false;
};

// Set for a reduce whose rows are long enough to share among threads or vector lanes. The others
// run as inner loops.
std::optional<RowGeometry> ParallelReduction(const Instruction& instruction);

// Whether one block, or one CPU task, can take each row whole and still keep `target` busy. Only
// then can a kernel use a row's reduction on the row itself.
bool KeepsRowsWhole(const RowGeometry& rows, const Target& target);

// A transpose without unit dimensions, in which dimensions that stay neighbours are merged.
struct TransposeGeometry {
  friend bool operator==(const TransposeGeometry&, const TransposeGeometry&) = default;

  Dims operand_dims;
  Dims permutation;
};

// Set for a transpose that changes the minor dimension and is large enough to go by tiles.
std::optional<TransposeGeometry> TiledTranspose(const Instruction& instruction);

}  // namespace ferry
