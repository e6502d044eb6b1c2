// What a kernel with reductions does to one row, whichever threads and lanes share the row. It runs
// in stages: each sweeps the row to fold the reductions whose operands are then known.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/codegen/emitters/step_kernel.h"

namespace ferry {

// One launch of a reduction. Rows that are too few to fill the machine take two: one folds pieces
// of each row into scratch memory, and the other folds the pieces.
struct ReductionPass {
  enum class Role : uint8_t { kWhole, kPieces, kTotals };

  // The first pass, whose rows are cut into `pieces`, and the pass that follows if that is over 1.
  static ReductionPass First(const AnalyzedStep& step, int64_t pieces);
  ReductionPass Second() const;

  int64_t ScratchBytes() const;
  // Of the element in `column` of `row`.
  Index Position(const Index& row, const Index& column) const;
  // Into how many pieces this launch cuts the rows that it sweeps.
  int64_t swept_pieces() const { return role == Role::kPieces ? pieces : 1; }

  const AnalyzedStep* step;
  Role role;
  RowGeometry rows;  // Of what this launch sweeps.
  int64_t pieces;
};

// The types in which the reductions of a step accumulate, and the bytes that one of each takes.
std::vector<ElementType> AccumulatorTypes(const AnalyzedStep& step);
int64_t AccumulatorBytes(const AnalyzedStep& step);

class RowProgram {
 public:
  RowProgram(StepKernel& kernel, const ReductionPass& pass);

  int stage_count() const { return static_cast<int>(stages_.size()); }
  // Whether the launch writes arrays of the size of the domain.
  bool writes_elements() const;
  // Whether those need a sweep of their own, after the last stage.
  bool needs_final_sweep() const;

  // A stage's partial results are the accumulators of all its reductions, in order.
  Elements Identity(int stage, int64_t lanes);
  Elements Read(int stage, const Index& position);
  Elements Combine(int stage, ElementSpan a, ElementSpan b) const;
  Elements CombineLanes(int stage, Elements partial) const;

  // Takes the partial results of all that the launch sweeps of a row, for later stages and
  // WriteRow.
  void Finish(int stage, ElementSpan partial);
  // Writes the per-row outputs, or the partial results of a piece.
  void WriteRow(const Index& row, const Index& piece);

 private:
  Elements Initial(const Instruction& reduce);
  std::vector<ArrayView> ScratchArrays();

  StepKernel& kernel_;
  const ReductionPass& pass_;
  std::vector<std::vector<const Instruction*>> stages_;
  Elements piece_result_;
};

}  // namespace ferry
