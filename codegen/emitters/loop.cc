#include "ferry/codegen/emitters/loop.h"

#include <algorithm>
#include <numeric>

#include "ferry/codegen/emitters/cpu_sweep.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

constexpr int64_t kBlockThreads = 256;
constexpr int64_t kMinVectorRun = 4;

// A thread takes one vector, or one of the elements that are left over after the vectors.
KernelLaunch EmitGpuLoop(KernelBuilder& b, const AnalyzedStep& step,
                         absl::Span<const SharedBuffer> shared) {
  const int64_t count = step.analysis.element_count;
  int64_t lanes = step.FullLanes(b.target(), b.vector_bytes());
  while (lanes > 1 && count / lanes < b.target().core_count * kBlockThreads) lanes /= 2;
  const int64_t vectors = count / lanes;
  const int64_t leftover = count % lanes;
  const int64_t threads = std::min(kBlockThreads, RoundUp(vectors, b.target().warp_size));
  const LaunchDimensions grid = {CeilDiv(vectors + leftover, threads), threads};
  return StepKernel::Build(b, step, shared, false, "loop", grid, [&](StepKernel& kernel) {
    IndexSpace& space = kernel.space();
    const Index worker = kernel.block() * threads + kernel.thread();
    const auto write = [&](const Index& item, int64_t items, int64_t width, int64_t first) {
      kernel.evaluator().If(space.InRange(item, items), [&] {
        const bool is_guarded = item.min() < 0 || item.max() >= items;
        const Index inside = is_guarded ? space.Variable(space.Emit(item), items) : item;
        kernel.WriteOutputs(kAtElement, inside * width + space.Lanes(width) + first);
      });
    };
    write(worker, vectors, lanes, 0);
    write(worker - vectors, leftover, 1, vectors * lanes);
  });
}

// The length of the runs of positions in which `member` moves along its minor dimension only.
int64_t MinorRun(const Instruction& member) {
  const Shape& shape =
      member.Is(Opcode::kDynamicUpdateSlice) ? member.operand(1)->shape() : ArrayShape(member);
  if (member.Is(Opcode::kBroadcast) && std::ranges::is_sorted(member.dimensions())) {
    return RowGeometry::Of(shape.dims(), member.dimensions()).groups.back();
  }
  const auto minor = std::find_if(shape.dims().rbegin(), shape.dims().rend(),
                                  [](int64_t size) { return size != 1; });
  return *minor;
}

// The longest runs into which the domain divides so that no index needs a division inside one.
int64_t RegularRun(const AnalyzedStep& step) {
  const int64_t count = step.analysis.element_count;
  if (count < kMinVectorRun) return count;
  int64_t run = count;
  for (const Instruction* member : step.body.members) {
    const bool keeps_positions = member->Has(kElementwise) ||
                                 (member->operand_count() > 0 && PreservesPositions(*member, 0));
    if ((step.analysis.UseOf(*member).access & kAtElement) != 0 && !keeps_positions) {
      run = std::gcd(run, MinorRun(*member));
    }
  }
  return run < kMinVectorRun ? count : run;
}

// A task takes several short runs, or a piece of a long one.
KernelLaunch EmitCpuLoop(KernelBuilder& b, const AnalyzedStep& step,
                         absl::Span<const SharedBuffer> shared) {
  const int64_t run = RegularRun(step);
  const int64_t grain = ElementsPerTask(step);
  const CpuSweep sweep(run, step.FullLanes(b.target(), b.vector_bytes()), grain);
  const int64_t units = step.analysis.element_count / run * sweep.pieces();
  const int64_t units_per_task = CeilDiv(grain, run);
  const LaunchDimensions grid = {CeilDiv(units, units_per_task)};
  return StepKernel::Build(b, step, shared, false, "loop", grid, [&](StepKernel& kernel) {
    kernel.evaluator().ForPart(units, units_per_task, kernel.block(), [&](const Index& unit) {
      sweep.ForEach(kernel.evaluator(), unit % sweep.pieces(), [&](const Index& column) {
        kernel.WriteOutputs(kAtElement, unit / sweep.pieces() * run + column);
      });
    });
  });
}

}  // namespace

KernelPlan EmitLoop(KernelBuilder& b, const AnalyzedStep& step,
                    absl::Span<const SharedBuffer> shared) {
  return {{b.target().uses_gpu_kernels() ? EmitGpuLoop(b, step, shared)
                                         : EmitCpuLoop(b, step, shared)}};
}

}  // namespace ferry
