#include "ferry/codegen/emitters/cpu_sweep.h"

#include <algorithm>

#include "ferry/support/math.h"

namespace ferry {
namespace {

constexpr int64_t kWorkPerTask = 256 * 1024;  // Some ten microseconds.

}  // namespace

int64_t ElementsPerTask(const AnalyzedStep& step) {
  return std::max<int64_t>(1, kWorkPerTask / step.WorkPerElement());
}

CpuSweep::CpuSweep(int64_t length, int64_t lanes, int64_t piece_length)
    : length_(length),
      lanes_(std::min(lanes, FloorPowerOfTwo(length))),
      piece_vectors_(std::min(CeilDiv(piece_length, lanes_), length / lanes_)),
      pieces_(CeilDiv(length / lanes_, piece_vectors_)) {}

Elements CpuSweep::FoldVectors(Evaluator& evaluator, const Index& piece, ElementSpan initial,
                               Evaluator::Step step) const {
  return FoldRun(evaluator, piece_vectors_, piece, initial, step);
}

Elements CpuSweep::FoldRun(Evaluator& evaluator, int64_t vectors, const Index& run,
                           ElementSpan initial, Evaluator::Step step) const {
  return evaluator.FoldPart(
      length_ / lanes_, vectors, run, initial, [&](const Index& vector, ElementSpan carried) {
        return step(vector * lanes_ + evaluator.space().Lanes(lanes_), carried);
      });
}

Elements CpuSweep::FoldLeftover(Evaluator& evaluator, const Index& piece, ElementSpan initial,
                                Evaluator::Step step) const {
  const int64_t leftover = length_ % lanes_;
  if (leftover == 0) return {initial.begin(), initial.end()};
  const auto fold = [&] {
    return evaluator.Fold(leftover, initial, [&](const Index& i, ElementSpan carried) {
      return step(i + (length_ - leftover), carried);
    });
  };
  return evaluator.IfElse(evaluator.space().InRange(piece - (pieces_ - 1), 1), fold, initial);
}

void CpuSweep::ForEach(Evaluator& evaluator, const Index& piece,
                       absl::FunctionRef<void(const Index& column)> visit) const {
  const auto step = [&](const Index& column, ElementSpan) {
    evaluator.InScope([&] { visit(column); });
    return Elements();
  };
  FoldVectors(evaluator, piece, {}, step);
  FoldLeftover(evaluator, piece, {}, step);
}

}  // namespace ferry
