#include "ferry/codegen/emitters/gpu_reduction.h"

#include <algorithm>
#include <numeric>

#include "ferry/support/math.h"

namespace ferry {
namespace {

constexpr int64_t kVectorBytes = 16;
constexpr int64_t kMinRowBlockThreads = 128;
constexpr int64_t kMaxRowThreads = 512;  // Leaves each thread 128 registers.
constexpr int64_t kColumnBlockThreads = 256;
constexpr int64_t kMaxColumnTile = 32;         // In threads.
constexpr int64_t kBusyThreadsPerCore = 1024;  // What it takes to cover the latency of memory.
constexpr int64_t kLoadsInFlight = 4;          // For each thread.
constexpr int64_t kMaxHeldVectors = 8;
constexpr int64_t kMinStepsPerPiece = 8;
constexpr int64_t kMaxAccumulatorBytes = 128;

// Threads that are next to each other lie along the minor dimension, and so do lanes.
struct ThreadLayout {
  int64_t threads() const { return along * across; }

  int64_t row_lanes = 1;     // The rows in one vector.
  int64_t column_lanes = 1;  // The columns in one vector.
  int64_t along = 1;         // The threads of a block that share a row.
  int64_t across = 1;        // The vectors of rows in a block.
  int64_t unroll = 1;        // The vectors that a thread takes in one iteration.
};

// Each input that is streamed has its own loads in flight, and takes its own registers.
int64_t VectorsPerThread(const AnalyzedStep& step) {
  const int64_t streams = std::ranges::count_if(step.body.inputs, [&](const Instruction* input) {
    return ElementCount(*input) >= step.analysis.element_count;
  });
  return streams <= 1 ? kLoadsInFlight : streams <= 4 ? kLoadsInFlight / 2 : 1;
}

ThreadLayout LayOutRows(const ReductionPass& pass, int64_t lanes, const Target& target) {
  const int64_t vectors = pass.rows.row_length() / lanes;
  const int64_t most = std::min(kMaxRowThreads, CeilPowerOfTwo(vectors));
  const int64_t wanted = VectorsPerThread(*pass.step);
  // Too few threads to a row would use only parts of the cache lines that they touch.
  int64_t along = CeilPowerOfTwo(CeilDiv(vectors, wanted));
  along = std::clamp(along, std::min(most, target.warp_size / std::min<int64_t>(lanes, 4)), most);
  while (along < most && pass.rows.row_count() * along < target.core_count * kBusyThreadsPerCore) {
    along *= 2;
  }
  const int64_t steps = CeilDiv(vectors, along * pass.swept_pieces());
  return {.column_lanes = lanes,
          .along = along,
          .across = std::max<int64_t>(1, kMinRowBlockThreads / along),
          .unroll = steps <= kMaxHeldVectors ? steps : wanted};
}

ThreadLayout LayOutColumns(const ReductionPass& pass, int64_t lanes) {
  const int64_t bytes = AccumulatorBytes(*pass.step);
  while (lanes > 1 && lanes * bytes > kMaxAccumulatorBytes) lanes /= 2;
  int64_t across = std::min(kMaxColumnTile, CeilPowerOfTwo(pass.rows.groups.back() / lanes));
  while (across > 1 && across * bytes > kMaxColumnTile * kMaxAccumulatorBytes) across /= 2;
  const int64_t along = kColumnBlockThreads / across;
  const int64_t steps = CeilDiv(pass.rows.row_length(), along * pass.swept_pieces());
  return {.row_lanes = lanes,
          .along = along,
          .across = across,
          .unroll = std::min(steps, VectorsPerThread(*pass.step))};
}

ThreadLayout LayOut(const ReductionPass& pass, const Target& target) {
  // The totals are few, so threads are worth more to them than lanes are.
  const int64_t full =
      pass.role == ReductionPass::Role::kTotals ? 1 : pass.step->FullLanes(target, kVectorBytes);
  const int64_t lanes = std::gcd(full, pass.rows.groups.back());
  return pass.rows.minor_is_along ? LayOutRows(pass, lanes, target) : LayOutColumns(pass, lanes);
}

int64_t TileCount(const ReductionPass& pass, const ThreadLayout& layout) {
  return CeilDiv(pass.rows.row_count() / layout.row_lanes, layout.across);
}

class GpuReduction {
 public:
  GpuReduction(StepKernel& kernel, const ReductionPass& pass, const ThreadLayout& layout)
      : kernel_(kernel),
        space_(kernel.space()),
        b_(space_.builder()),
        pass_(pass),
        layout_(layout),
        program_(kernel, pass),
        stride_(pass.rows.minor_is_along ? 1 : layout.across),
        place_(kernel.thread() / stride_ % layout.along),
        piece_(kernel.block() / TileCount(pass, layout)),
        steps_(pass.rows.row_length() / layout.column_lanes),
        workers_(layout.along * pass.swept_pieces()),
        iterations_(CeilDiv(steps_, workers_ * layout.unroll)) {
    const Index in_tile =
        pass.rows.minor_is_along ? kernel.thread() / layout.along : kernel.thread() % layout.across;
    const Index vector = kernel.block() % TileCount(pass, layout) * layout.across + in_tile;
    const int64_t vectors = pass.rows.row_count() / layout.row_lanes;
    // Spare threads repeat the work of others, since all must reach the shuffles and barriers.
    has_row_ = space_.InRange(vector, vectors);
    row_ = Confine(vector, vectors) * layout.row_lanes + space_.Lanes(layout.row_lanes);
  }

  void Emit() {
    // Without a loop, all that a stage has computed is still in registers for the later ones.
    const bool writes_last = program_.needs_final_sweep();
    for (int stage = 0; stage < program_.stage_count(); ++stage) {
      Elements partial = Sweep(stage, program_.writes_elements() && !writes_last);
      if (layout_.column_lanes > 1) partial = program_.CombineLanes(stage, partial);
      program_.Finish(stage, CombineThreads(stage, partial));
    }
    if (writes_last) {
      kernel_.evaluator().For(iterations_, [&](const Index& i) { WriteElements(VisitsOf(i)); });
    }
    kernel_.evaluator().If(has_row_ & space_.InRange(place_, 1),
                           [&] { program_.WriteRow(row_, piece_); });
  }

 private:
  struct Visit {
    Index position;
    Value exists;
  };

  std::vector<Visit> VisitsOf(const Index& iteration) {
    std::vector<Visit> visits;
    for (int64_t i = 0; i < layout_.unroll; ++i) {
      const Index step =
          (iteration * layout_.unroll + i) * workers_ + piece_ * layout_.along + place_;
      const Index column =
          Confine(step, steps_) * layout_.column_lanes + space_.Lanes(layout_.column_lanes);
      visits.push_back({pass_.Position(row_, column), space_.InRange(step, steps_)});
    }
    return visits;
  }

  Elements Sweep(int stage, bool writes) {
    const Elements identity = program_.Identity(stage, layout_.row_lanes * layout_.column_lanes);
    return kernel_.evaluator().Fold(iterations_, identity, [&](const Index& i, ElementSpan so_far) {
      const std::vector<Visit> visits = VisitsOf(i);
      Elements partial(so_far.begin(), so_far.end());
      for (const Visit& visit : visits) {
        const Elements next = program_.Read(stage, visit.position);
        const bool is_first = iterations_ == 1 && &visit == &visits.front();
        partial =
            Select(visit.exists, is_first ? next : program_.Combine(stage, partial, next), partial);
      }
      if (writes) WriteElements(visits);
      return partial;
    });
  }

  // All loads come before the first store, which they could otherwise not overtake.
  void WriteElements(const std::vector<Visit>& visits) {
    std::vector<Elements> values;
    values.reserve(visits.size());
    for (const Visit& visit : visits) {
      values.push_back(kernel_.EvaluateOutputs(kAtElement, visit.position));
    }
    for (size_t i = 0; i < visits.size(); ++i) {
      kernel_.evaluator().If(has_row_ & visits[i].exists, [&] {
        kernel_.StoreOutputs(kAtElement, visits[i].position, values[i]);
      });
    }
  }

  // Leaves every thread with the result for its row.
  Elements CombineThreads(int stage, Elements partial) {
    const int64_t warp = b_.target().warp_size;
    const int64_t span = stride_ * layout_.along;
    for (int64_t mask = stride_; mask < std::min(span, warp); mask *= 2) {
      Elements other;
      for (const Element& element : partial) {
        other.push_back(MapParts(element, [&](Value part) { return b_.ShuffleXor(part, mask); }));
      }
      partial = program_.Combine(stage, partial, other);
    }
    return span <= warp ? partial : CombineWarps(stage, partial, span / warp);
  }

  // `group` consecutive warps share their rows.
  Elements CombineWarps(int stage, const Elements& partial, int64_t group) {
    const int64_t warp_size = b_.target().warp_size;
    const int64_t lanes = layout_.row_lanes;
    const auto slot = [&](const Index& warp) {
      return (warp * stride_ + kernel_.thread() % stride_) * lanes + space_.Lanes(lanes);
    };
    std::vector<ArrayView> arrays;
    for (const Element& element : partial) {
      const int64_t slots = layout_.threads() / warp_size * stride_ * lanes;
      arrays.emplace_back(space_, element.type, b_.SharedMemory(slots * ByteWidth(element.type)));
    }
    const Index warp = kernel_.thread() / warp_size;
    kernel_.evaluator().If(space_.InRange(kernel_.thread() % warp_size, stride_), [&] {
      for (size_t i = 0; i < arrays.size(); ++i) arrays[i].Store(partial[i], slot(warp));
    });
    b_.Barrier();
    Elements total;
    for (int64_t member = 0; member < group; ++member) {
      Elements next;
      for (const ArrayView& array : arrays) {
        next.push_back(array.Load(slot(warp / group * group + member)));
      }
      total = member == 0 ? next : program_.Combine(stage, total, next);
    }
    return total;
  }

  StepKernel& kernel_;
  IndexSpace& space_;
  KernelBuilder& b_;
  const ReductionPass& pass_;
  const ThreadLayout& layout_;
  RowProgram program_;
  int64_t stride_;  // Between threads that share a row.
  Index place_;     // Among those threads.
  Index piece_;
  int64_t steps_;    // The vectors, or columns, of a row.
  int64_t workers_;  // The threads that take them in turn, in all pieces.
  int64_t iterations_;
  Index row_;
  Value has_row_;
};

}  // namespace

int64_t GpuRowPieces(const AnalyzedStep& step, const Target& target) {
  if (step.analysis.revisits_rows || KeepsRowsWhole(step.analysis.rows, target)) return 1;
  const ReductionPass whole = ReductionPass::First(step, 1);
  const ThreadLayout layout = LayOut(whole, target);
  const int64_t blocks = target.core_count * kBusyThreadsPerCore / layout.threads();
  const int64_t steps = whole.rows.row_length() / layout.column_lanes / layout.along;
  return std::max<int64_t>(1,
                           std::min(blocks / TileCount(whole, layout), steps / kMinStepsPerPiece));
}

KernelLaunch EmitGpuReduction(KernelBuilder& b, const ReductionPass& pass,
                              absl::Span<const SharedBuffer> shared) {
  const ThreadLayout layout = LayOut(pass, b.target());
  return StepKernel::Build(b, *pass.step, shared, pass.ScratchBytes() > 0,
                           pass.rows.minor_is_along ? "rows" : "columns",
                           {TileCount(pass, layout) * pass.swept_pieces(), layout.threads()},
                           [&](StepKernel& kernel) { GpuReduction(kernel, pass, layout).Emit(); });
}

}  // namespace ferry
