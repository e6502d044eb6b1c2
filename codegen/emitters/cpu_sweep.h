// How CPU kernels divide their work into tasks and vectors.
#pragma once

#include <cstdint>

#include "ferry/codegen/emitters/step_kernel.h"

namespace ferry {

// How many elements of its domain make one task worth handing to the thread pool.
int64_t ElementsPerTask(const AnalyzedStep& step);

// The columns of a row, visited a vector at a time and then, for what is left, one at a time. A
// long row is cut into pieces that different tasks can take.
class CpuSweep {
 public:
  // Pieces have about `piece_length` columns. Short rows get fewer lanes.
  CpuSweep(int64_t length, int64_t lanes, int64_t piece_length);

  int64_t lanes() const { return lanes_; }
  int64_t pieces() const { return pieces_; }
  int64_t piece_length() const { return piece_vectors_ * lanes_; }  // Without the leftover.

  // The two halves of a piece. Only the last piece has a leftover, of fewer than lanes() columns.
  Elements FoldVectors(Evaluator& evaluator, const Index& piece, ElementSpan initial,
                       Evaluator::Step step) const;
  Elements FoldLeftover(Evaluator& evaluator, const Index& piece, ElementSpan initial,
                        Evaluator::Step step) const;
  // FoldVectors, as if pieces had this many `vectors`.
  Elements FoldRun(Evaluator& evaluator, int64_t vectors, const Index& run, ElementSpan initial,
                   Evaluator::Step step) const;
  void ForEach(Evaluator& evaluator, const Index& piece,
               absl::FunctionRef<void(const Index& column)> visit) const;

 private:
  int64_t length_;
  int64_t lanes_;
  int64_t piece_vectors_;
  int64_t pieces_;
};

}  // namespace ferry
