#include "ferry/codegen/emitters/scatter.h"

#include <algorithm>
#include <optional>

#include "ferry/codegen/emitters/array_group.h"
#include "ferry/codegen/emitters/scatter_geometry.h"
#include "ferry/codegen/scalar/elementwise.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

// A CPU task updates at least this many elements.
constexpr int64_t kTaskElements = 32 * 1024;
// Runs of this length repay each task for reading all the indices.
constexpr int64_t kLongRun = 16;

// The buffers of a scatter inside one of its kernels.
struct ScatterKernel {
  ScatterKernel(const Instruction& scatter, ValueSpan pointers) : combiner(*scatter.callee()) {
    const int64_t count = scatter.shape().leaf_count();
    const ArrayGroup group = {ResultTypes(scatter), {}};
    indices = pointers[count];
    updates = group.With(pointers.subspan(count + 1, count));
    results = group.With(pointers.subspan(scatter.operand_count(), count));
  }

  Elements Combine(Elements current, ElementSpan update) const {
    current.insert(current.end(), update.begin(), update.end());
    return EmitCall(combiner, current);
  }

  // No other thread may be updating the same elements.
  void Update(Value source, Value target, int64_t lanes = 1) const {
    results.Store(Combine(results.Load(target, lanes), updates.Load(source, lanes)), target);
  }

  const Computation& combiner;
  Value indices;
  ArrayGroup updates;
  ArrayGroup results;
};

// Updates elements [first, last) of a run.
void UpdateRun(const ScatterKernel& kernel, const ScatterGeometry::Route& route, Value first,
               Value last, int64_t lanes) {
  KernelBuilder& b = first.builder();
  const Value tail = first + (Max(last - first, 0) & -lanes);
  b.For(first, tail, lanes,
        [&](Value i) { kernel.Update(route.source + i, route.target + i, lanes); });
  if (lanes == 1) return;
  b.For(tail, last, 1, [&](Value i) { kernel.Update(route.source + i, route.target + i); });
}

// Needs no atomics, and applies the updates of an element in order. Tasks share out the updates if
// those cannot collide, and otherwise the results: each then picks what is its own from all runs.
KernelLaunch EmitCpuScatter(KernelBuilder& b, const Instruction& scatter,
                            const ScatterGeometry& geometry) {
  const int64_t run = geometry.RunLength();
  const int64_t runs = geometry.update_count() / run;
  const int64_t lanes = std::min<int64_t>(b.vector_bytes() / 4, FloorPowerOfTwo(run));
  const bool splits_runs = geometry.is_unique() && runs >= b.target().core_count;
  const int64_t tasks =
      splits_runs || run >= kLongRun
          ? std::clamp<int64_t>(geometry.update_count() / kTaskElements, 1, b.target().core_count)
          : 1;
  const int64_t own_runs = splits_runs ? CeilDiv(runs, tasks) : runs;
  const int64_t own_targets = RoundUp(CeilDiv(geometry.target_count(), tasks), kLongRun);

  return b.Kernel("scatter", InPlaceArguments(scatter, false), {tasks}, [&](ValueSpan pointers) {
    const ScatterKernel kernel(scatter, pointers);
    const Value task = b.BlockId(Scalar::kI64);
    const Value first_run = task * (splits_runs ? own_runs : 0);
    b.For(first_run, Min(first_run + own_runs, runs), 1, [&](Value number) {
      const auto route = geometry.RouteOfRun(number, kernel.indices);
      b.If(route.in_bounds, [&] {
        if (splits_runs || tasks == 1) {
          UpdateRun(kernel, route, b.Zero(Scalar::kI64), b.Int(Scalar::kI64, run), lanes);
        } else {
          const Value own = task * own_targets - route.target;
          UpdateRun(kernel, route, Max(own, 0), Min(own + own_targets, run), lanes);
        }
      });
    });
  });
}

// The instruction that does what the combiner does, if there is one.
std::optional<AtomicOp> AtomicFor(const Computation& combiner, const Target& target) {
  const Instruction& root = *combiner.root();
  if (!std::ranges::is_permutation(root.operands(), combiner.parameters()) ||
      root.shape().is_tuple()) {
    return std::nullopt;
  }
  const ElementType type = root.shape().type();
  if (IsComplex(type) || (ByteWidth(type) < 4 && !NativeScalar(target, type))) return std::nullopt;
  if (root.Is(Opcode::kAdd)) return AtomicOp::kAdd;
  if (IsFloat(type)) return std::nullopt;
  switch (root.opcode()) {
    case Opcode::kAnd:
      return AtomicOp::kAnd;
    case Opcode::kOr:
      return AtomicOp::kOr;
    case Opcode::kXor:
      return AtomicOp::kXor;
    case Opcode::kMaximum:
      return IsSigned(type) ? AtomicOp::kSignedMax : AtomicOp::kUnsignedMax;
    case Opcode::kMinimum:
      return IsSigned(type) ? AtomicOp::kSignedMin : AtomicOp::kUnsignedMin;
    default:
      return std::nullopt;
  }
}

void UpdateAtomically(const ScatterKernel& kernel, Value source, Value target) {
  KernelBuilder& b = source.builder();
  const Elements update = kernel.updates.Load(source);
  const ElementType type = update[0].type;
  const Value results = kernel.results.pointers[0];
  if (const std::optional<AtomicOp> op = AtomicFor(kernel.combiner, b.target())) {
    const Value value = update[0].value;
    const Scalar scalar = NativeScalar(b.target(), type).value_or(value.scalar());
    b.Atomic(*op, results, target, Bitcast(value, scalar));
    return;
  }
  const Scalar word = IntegerOfWidth(8 * ByteWidth(type));
  b.While(
      {b.Load(word, results, target), b.Bool(true)}, [](ValueSpan carried) { return carried[1]; },
      [&](ValueSpan carried) {
        const Value expected = carried[0];
        const Element combined = kernel.Combine({FromWord(expected, type)}, update)[0];
        const Value found = b.CompareAndSwap(results, target, expected, ToWord(combined));
        return Values{found, Ne(found, expected)};
      });
}

// A kernel in which each update that is in bounds has a thread.
KernelLaunch EmitForEachUpdate(
    KernelBuilder& b, const Instruction& scatter, std::string_view name, bool takes_scratch,
    absl::FunctionRef<void(const ScatterKernel&, Value source, Value target, Value scratch)> body) {
  const ScatterGeometry geometry(scatter);
  const int64_t count = geometry.update_count();
  return b.Kernel(name, InPlaceArguments(scatter, takes_scratch), ThreadPerItem(count),
                  [&](ValueSpan pointers) {
                    const ScatterKernel kernel(scatter, pointers);
                    WithOwnItem(b, count, geometry.index_type(), [&](Value source) {
                      const auto route = geometry.RouteOf(source, kernel.indices);
                      b.If(route.in_bounds,
                           [&] { body(kernel, source, route.target, pointers.back()); });
                    });
                  });
}

// Whether updates may collide on more bytes than one atomic operation covers.
bool NeedsChains(const Instruction& scatter, const Target& target) {
  const ScatterGeometry geometry(scatter);
  const std::vector<ElementType> types = ResultTypes(scatter);
  return target.uses_gpu_kernels() && !geometry.is_empty() && !geometry.is_unique() &&
         (types.size() > 1 || ByteWidth(types[0]) > 8);
}

// Links the updates of each element into a list, which the thread at its head then applies. Scratch
// holds a head for each element of the result, and after those a link for each update.
std::vector<KernelLaunch> EmitChainedScatter(KernelBuilder& b, const Instruction& scatter) {
  static constexpr int64_t kEnd = -1;
  const int64_t links = ScatterGeometry(scatter).target_count();
  const auto clear = [&](const ScatterKernel&, Value source, Value target, Value scratch) {
    b.Store(b.Int(source.type(), kEnd), scratch, target);
  };
  const auto link = [&](const ScatterKernel&, Value source, Value target, Value scratch) {
    b.Store(b.Atomic(AtomicOp::kExchange, scratch, target, source), scratch, source + links);
  };
  const auto apply = [&](const ScatterKernel& kernel, Value source, Value target, Value scratch) {
    const Value is_head = Eq(b.Load(source.type(), scratch, target), source);
    b.While(
        {Select(is_head, source, kEnd)}, [](ValueSpan next) { return Ne(next[0], kEnd); },
        [&](ValueSpan next) {
          kernel.Update(next[0], target);
          return Values{b.Load(source.type(), scratch, next[0] + links)};
        });
  };
  return {EmitForEachUpdate(b, scatter, "scatter_clear", true, clear),
          EmitForEachUpdate(b, scatter, "scatter_link", true, link),
          EmitForEachUpdate(b, scatter, "scatter_apply", true, apply)};
}

KernelLaunch EmitGpuScatter(KernelBuilder& b, const Instruction& scatter,
                            const ScatterGeometry& geometry) {
  // Of plain stores that collide, any may win.
  const bool overwrites = scatter.callee()->root() == scatter.callee()->parameter(1);
  return EmitForEachUpdate(b, scatter, "scatter", false,
                           [&](const ScatterKernel& kernel, Value source, Value target, Value) {
                             if (geometry.is_unique() || overwrites) {
                               kernel.Update(source, target);
                             } else {
                               UpdateAtomically(kernel, source, target);
                             }
                           });
}

}  // namespace

absl::StatusOr<KernelPlan> EmitScatter(KernelBuilder& b, const Instruction& scatter) {
  const ScatterGeometry geometry(scatter);
  if (geometry.is_empty()) return KernelPlan{};
  if (NeedsChains(scatter, b.target())) {
    return KernelPlan{EmitChainedScatter(b, scatter), ScatterScratchBytes(scatter, b.target())};
  }
  const auto emit = b.target().uses_gpu_kernels() ? EmitGpuScatter : EmitCpuScatter;
  return KernelPlan{{emit(b, scatter, geometry)}};
}

int64_t ScatterScratchBytes(const Instruction& scatter, const Target& target) {
  if (!NeedsChains(scatter, target)) return 0;
  const ScatterGeometry geometry(scatter);
  return (geometry.target_count() + geometry.update_count()) * BitWidth(geometry.index_type()) / 8;
}

}  // namespace ferry
