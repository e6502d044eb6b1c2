// Each tile's staged input is multiplied with panels, which hold a block of features for each term
// of the sum: of the kernel, or for the kernel's gradient, of the tile's outputs.
#include "ferry/runtime/platforms/host/host_convolution.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <functional>

#include "ferry/ir/convolution.h"
#include "ferry/runtime/platforms/host/convolution_tiles.h"
#include "ferry/runtime/platforms/host/float_blocks.h"
#include "ferry/runtime/platforms/host/indexed_product.h"
#include "ferry/support/math.h"
#include "ferry/support/strings.h"
#include "ferry/support/thread_pool.h"

namespace ferry {
namespace {

using Line = ConvolutionTiles::Line;
using Point = ConvolutionTiles::Point;

constexpr int kRank = ConvolutionTiles::kRank;
constexpr double kLeastWorkerFlops = 1 << 21;
constexpr int64_t kMostWorkers = 32;
// For all workers' tiles, and again for all copies of a kernel's gradient, unless one takes more.
constexpr int64_t kBudgetBytes = 8 * kMiB;
// Fewer outputs would not pay for clearing and adding a copy.
constexpr int64_t kLeastOutputsOfCopy = 256;
constexpr int64_t kAlignedFloats = 16;

// Where the elements of an array lie, along the axes of the tiles.
struct Placement {
  int64_t first = 0;
  Point steps = {};

  int64_t At(const Point& at) const {
    return first + at[0] * steps[0] + at[1] * steps[1] + at[2] * steps[2] + at[3] * steps[3];
  }
  // Keeps every `step`th element along the axis, from `begin`.
  void Select(int axis, int64_t begin, int64_t step) {
    first += begin * steps[axis];
    steps[axis] *= step;
  }
};

// A plain convolution from a dense source, with a part of the kernel, to a part of the target.
struct Sweep {
  ConvolutionTiles::Axes axes;
  int64_t source_features = 0;  // These two count within one group.
  int64_t target_features = 0;
  Placement target;
  Placement taps;
  int64_t kernel_group_step = 0;
  int64_t kernel_source_step = 0;  // From one feature to the next.
  int64_t kernel_target_step = 0;
};

Placement Dense(const ConvolutionDescriptor& call, int64_t ConvolutionAxis::* size, int64_t step) {
  Placement placement = {.steps = {0, 0, 0, step}};
  for (int i = kRank - 1; i > 0; --i) {
    placement.steps[i - 1] = placement.steps[i] * call.axes[i - 1].*size;
  }
  return placement;
}

Sweep ForwardSweep(const ConvolutionDescriptor& call) {
  const int64_t outputs = call.groups * call.output_features;
  const int64_t input_step = call.kernel_outputs_last ? outputs : 1;
  const int64_t output_step = call.kernel_outputs_last ? 1 : call.kernel_elements() / outputs;
  return {.axes = {{{call.images, call.images}, call.axes[0], call.axes[1], call.axes[2]}},
          .source_features = call.input_features,
          .target_features = call.output_features,
          .target = Dense(call, &ConvolutionAxis::outputs, outputs),
          .taps = Dense(call, &ConvolutionAxis::taps, call.input_features * input_step),
          .kernel_group_step = call.output_features * output_step,
          .kernel_source_step = input_step,
          .kernel_target_step = output_step};
}

// Narrows `sweep` to each phase of the input's gradient, along the axes from `i` on.
void ForEachPhase(const Sweep& sweep, int i, absl::FunctionRef<void(const Sweep&)> visit) {
  if (i == kRank) return visit(sweep);
  const ConvolutionAxis& axis = sweep.axes[i];
  const ConvolutionPhases phases({.size = axis.taps,
                                  .pad_low = axis.span() - 1 - axis.padding,
                                  .base_dilation = axis.stride,
                                  .window_dilation = axis.dilation});
  for (int64_t first = 0; first < std::min(phases.period(), axis.inputs); ++first) {
    const ConvolutionPhases::Phase phase = phases.At(first);
    Sweep part = sweep;
    part.axes[i] = {.inputs = axis.outputs,
                    .outputs = CeilDiv(axis.inputs - first, phases.period()),
                    .taps = phase.taps,
                    .dilation = phases.dilation(),
                    .padding = -phase.first_input};
    part.target.Select(i, first, phases.period());
    part.taps.Select(i, axis.taps - 1 - phase.first_tap, -phases.tap_step());
    ForEachPhase(part, i + 1, visit);
  }
}

void ForEachSweep(const ConvolutionDescriptor& call, absl::FunctionRef<void(const Sweep&)> visit) {
  Sweep sweep = ForwardSweep(call);
  if (call.kind != ConvolutionKind::kInputGradient) return visit(sweep);
  std::swap(sweep.source_features, sweep.target_features);
  std::swap(sweep.kernel_source_step, sweep.kernel_target_step);
  sweep.target = Dense(call, &ConvolutionAxis::inputs, call.groups * call.input_features);
  ForEachPhase(sweep, 1, visit);
}

// Scratch memory holds the terms' offsets, the kernel's panels, and each worker's tile.
class SweepRunner {
 public:
  SweepRunner(const ConvolutionDescriptor& call, const Sweep& sweep)
      : call_(call),
        sweep_(sweep),
        tiles_(sweep.axes, sweep.source_features),
        width_(sweep.target_features <= IndexedProduct::kNarrow ? IndexedProduct::kNarrow
                                                                : IndexedProduct::kWide),
        blocks_(CeilDiv(sweep.target_features, width_)),
        term_rows_(Padded(tiles_.term_count())),
        output_rows_(Padded(tiles_.most_outputs())) {
    const auto affordable = [](int64_t floats, int64_t most) {
      return std::clamp<int64_t>(kBudgetBytes / (floats * sizeof(float)), 1, most);
    };
    const auto wanted = std::clamp<double>(call.flops() / kLeastWorkerFlops, 1, kMostWorkers);
    workers_ = affordable(worker_floats(), static_cast<int64_t>(wanted));
    if (call.kind != ConvolutionKind::kKernelGradient) return;
    const int64_t outputs = call.images * call.Count(&ConvolutionAxis::outputs);
    const int64_t most =
        std::min({workers_, tiles_.count(), CeilDiv(outputs, kLeastOutputsOfCopy)});
    copies_ = std::bit_floor<uint64_t>(affordable(kernel_floats(), most));
  }

  int64_t scratch_bytes() const {
    return (term_rows_ + copies_ * kernel_floats() + workers_ * worker_floats()) * sizeof(float);
  }

  void Run(const ConvolutionBuffers& buffers) {
    buffers_ = buffers;
    std::fill_n(terms(), term_rows_, 0);
    tiles_.ListTerms(terms());
    if (call_.kind == ConvolutionKind::kKernelGradient) {
      Share(copies_, &SweepRunner::SumKernelGradient);
      ForEachPanel(&SweepRunner::UnpackPanel);
    } else {
      ForEachPanel(&SweepRunner::PackPanel);
      Share(tiles_.count(), &SweepRunner::ConvolveTile);
    }
  }

 private:
  struct Worker {
    int32_t* outputs = nullptr;  // The offsets of a tile's.
    float* block = nullptr;      // Of their features.
    float* staged = nullptr;
  };

  struct Task {
    int64_t part = 0;  // A tile, or a copy of the kernel's gradient.
    int64_t group = 0;
    int64_t first_block = 0;
    int64_t end_block = 0;
  };

  // Also a multiple of kAlignedFloats.
  static int64_t Padded(int64_t rows) { return RoundUp(rows, 2 * IndexedProduct::kRowMultiple); }

  int64_t panel_floats() const { return term_rows_ * width_; }
  int64_t kernel_floats() const { return call_.groups * blocks_ * panel_floats(); }
  int64_t worker_floats() const {
    return output_rows_ * (1 + width_) + RoundUp(tiles_.staged_floats(), kAlignedFloats);
  }
  int64_t FeaturesIn(int64_t block) const {
    return std::min(width_, sweep_.target_features - block * width_);
  }

  int32_t* terms() const { return static_cast<int32_t*>(buffers_.scratch.data); }
  float* Floats(int64_t offset) const {
    return static_cast<float*>(buffers_.scratch.data) + term_rows_ + offset;
  }
  float* Panel(int64_t group, int64_t block, int64_t copy = 0) const {
    return Floats(copy * kernel_floats() + (group * blocks_ + block) * panel_floats());
  }
  Worker WorkerAt(int64_t number) const {
    float* first = Floats(copies_ * kernel_floats() + number * worker_floats());
    return {reinterpret_cast<int32_t*>(first), first + output_rows_,
            first + output_rows_ * (1 + width_)};
  }

  // With too few parts to go round, each is divided among its blocks of features as well.
  void Share(int64_t parts, void (SweepRunner::*work)(const Worker&, const Task&) const) const {
    const int64_t threads = std::min<int64_t>(workers_, UsableCoreCount());
    const int64_t slices = std::min(blocks_, CeilDiv(2 * threads - 1, parts * call_.groups));
    const int64_t count = parts * call_.groups * slices;
    std::atomic<int64_t> next = 0;
    ParallelFor(std::min(threads, count), [&](int64_t number, int64_t /*end*/) {
      for (int64_t task = next++; task < count; task = next++) {
        const int64_t slice = task % slices;
        (this->*work)(WorkerAt(number), {task / slices / call_.groups, task / slices % call_.groups,
                                         slice * blocks_ / slices, (slice + 1) * blocks_ / slices});
      }
    });
  }

  void ForEachPanel(void (SweepRunner::*work)(int64_t group, int64_t block) const) const {
    constexpr int64_t kLeastTaskFloats = 32 * kKiB;
    const auto run = [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) (this->*work)(i / blocks_, i % blocks_);
    };
    ParallelFor(call_.groups * blocks_, run, CeilDiv(kLeastTaskFloats, panel_floats() + 1));
  }

  // Visits the columns of a tap's rows that are adjacent in the kernel as well as in the panel.
  template <typename Visit>
  void ForEachKernelBlock(int64_t group, int64_t block, Visit visit) const {
    const int64_t first =
        group * sweep_.kernel_group_step + block * width_ * sweep_.kernel_target_step;
    const int64_t columns = sweep_.kernel_target_step == 1 ? FeaturesIn(block) : 1;
    const int64_t lines = sweep_.axes[2].taps;
    const int64_t length = sweep_.axes[3].taps;
    for (int64_t tap = 0; tap < sweep_.axes[1].taps * lines * length; ++tap) {
      const Point at = {0, tap / length / lines, tap / length % lines, tap % length};
      for (int64_t column = 0; column < FeaturesIn(block); column += columns) {
        visit(first + sweep_.taps.At(at) + column * sweep_.kernel_target_step,
              Panel(group, block) + tap * sweep_.source_features * width_ + column, columns);
      }
    }
  }

  void PackPanel(int64_t group, int64_t block) const {
    if (FeaturesIn(block) < width_) std::fill_n(Panel(group, block), panel_floats(), 0.0F);
    ForEachKernelBlock(group, block, [&](int64_t offset, float* panel, int64_t columns) {
      WidenBlock(call_.type, buffers_.rhs.data, offset, panel,
                 {sweep_.source_features, columns, sweep_.kernel_source_step, width_});
    });
  }

  void UnpackPanel(int64_t group, int64_t block) const {
    float* sums = Panel(group, block);
    for (int64_t copy = 1; copy < copies_; ++copy) {
      std::transform(sums, sums + panel_floats(), Panel(group, block, copy), sums, std::plus());
    }
    ForEachKernelBlock(group, block, [&](int64_t offset, const float* panel, int64_t columns) {
      NarrowBlock(panel, call_.result_type, buffers_.result.data, offset,
                  {sweep_.source_features, columns, width_, sweep_.kernel_source_step});
    });
  }

  // Returns the offsets of the tile's outputs.
  absl::Span<const int32_t> Stage(const Worker& worker, int64_t tile, int64_t group) const {
    const int64_t features = sweep_.source_features;
    tiles_.Stage(tile, {call_.type, buffers_.lhs.data, call_.groups * features, group * features},
                 worker.staged);
    const int64_t count = tiles_.ListOutputs(tile, worker.outputs);
    std::fill(worker.outputs + count, worker.outputs + output_rows_, 0);
    return absl::MakeConstSpan(worker.outputs, count);
  }

  int64_t TargetOffset(const Line& line, int64_t group, int64_t block) const {
    return sweep_.target.At(line.first) + group * sweep_.target_features + block * width_;
  }

  void ConvolveTile(const Worker& worker, const Task& task) const {
    const absl::Span<const int32_t> outputs = Stage(worker, task.part, task.group);
    for (int64_t block = task.first_block; block < task.end_block; ++block) {
      Multiply({worker.staged, outputs, absl::MakeConstSpan(terms(), tiles_.term_count()),
                Panel(task.group, block), worker.block, width_});
      tiles_.ForEachLine(task.part, [&](const Line& line) {
        NarrowBlock(worker.block + line.number * width_, call_.result_type, buffers_.result.data,
                    TargetOffset(line, task.group, block),
                    {line.length, FeaturesIn(block), width_, sweep_.target.steps.back()});
      });
    }
  }

  void SumKernelGradient(const Worker& worker, const Task& task) const {
    std::fill(Panel(task.group, task.first_block, task.part),
              Panel(task.group, task.end_block, task.part), 0.0F);
    std::fill_n(worker.block, output_rows_ * width_, 0.0F);
    const int64_t end = (task.part + 1) * tiles_.count() / copies_;
    for (int64_t tile = task.part * tiles_.count() / copies_; tile < end; ++tile) {
      const absl::Span<const int32_t> outputs = Stage(worker, tile, task.group);
      for (int64_t block = task.first_block; block < task.end_block; ++block) {
        tiles_.ForEachLine(tile, [&](const Line& line) {
          WidenBlock(call_.type, buffers_.rhs.data, TargetOffset(line, task.group, block),
                     worker.block + line.number * width_,
                     {line.length, FeaturesIn(block), sweep_.target.steps.back(), width_});
        });
        Multiply({worker.staged, absl::MakeConstSpan(terms(), tiles_.term_count()), outputs,
                  worker.block, Panel(task.group, block, task.part), width_, /*accumulates=*/true});
      }
    }
  }

  const ConvolutionDescriptor& call_;
  const Sweep& sweep_;
  ConvolutionTiles tiles_;
  int64_t width_;  // Of a block of the target's features.
  int64_t blocks_;
  int64_t term_rows_;
  int64_t output_rows_;
  int64_t workers_ = 1;
  int64_t copies_ = 1;  // Of the kernel's panels.
  ConvolutionBuffers buffers_;
};

class HostConvolutions final : public ConvolutionLibrary {
 public:
  static absl::StatusOr<std::unique_ptr<HostConvolutions>> Create(Device& /*device*/) {
    return std::make_unique<HostConvolutions>();
  }

  absl::Status Prepare(const ConvolutionDescriptor& /*convolution*/) override {
    return absl::OkStatus();
  }

  absl::Status Convolve(Stream& stream, const ConvolutionDescriptor& convolution,
                        const ConvolutionBuffers& buffers) override {
    return stream.RunOnCpu([convolution, buffers] { return ConvolveOnCpu(convolution, buffers); });
  }
};

}  // namespace

absl::StatusOr<ConvolutionLibrary*> HostConvolutionLibrary(Device& device) {
  return device.State<HostConvolutions>();
}

int64_t CpuConvolutionScratchBytes(const ConvolutionDescriptor& convolution) {
  int64_t bytes = 0;
  ForEachSweep(convolution, [&](const Sweep& sweep) {
    bytes = std::max(bytes, SweepRunner(convolution, sweep).scratch_bytes());
  });
  return bytes;
}

absl::Status ConvolveOnCpu(const ConvolutionDescriptor& convolution,
                           const ConvolutionBuffers& buffers) {
  if (const int64_t needed = CpuConvolutionScratchBytes(convolution);
      buffers.scratch.size < needed) {
    return absl::InvalidArgumentError(Cat("a convolution has ", buffers.scratch.size,
                                          " bytes of scratch memory, expected ", needed));
  }
  ForEachSweep(convolution,
               [&](const Sweep& sweep) { SweepRunner(convolution, sweep).Run(buffers); });
  return absl::OkStatus();
}

}  // namespace ferry
