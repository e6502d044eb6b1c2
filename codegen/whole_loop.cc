#include "ferry/codegen/whole_loop.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "ferry/runtime/program/steps/kernel_thunk.h"
#include "ferry/runtime/program/steps/memory_thunks.h"
#include "ferry/support/math.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Compiling takes some milliseconds. Fewer iterations, or more work in each, would not repay that.
constexpr int64_t kFewestIterations = 33;
constexpr int kMostSteps = 64;
constexpr int64_t kLongestCopy = 16 * kKiB;

using Step = WholeLoop::Step;

template <typename Kind>
const Kind* As(const Thunk& thunk) {
  return dynamic_cast<const Kind*>(&thunk);
}

class Describer {
 public:
  explicit Describer(const WhileThunk& loop) : loop_(loop) { whole_.number = loop.number(); }

  std::optional<WholeLoop> Run() && {
    const ThunkSequence& condition = *loop_.Bodies()[WhileThunk::kCondition];
    Append(whole_.key, "loop", loop_.number(), "\n");
    for (const std::unique_ptr<Thunk>& thunk : condition) {
      if (thunk != condition.back() && !Add(*thunk, whole_.steps)) return std::nullopt;
    }
    if (!condition.empty()) {
      if (!Note(*condition.back())) return std::nullopt;
      whole_.steps.push_back({.kind = Step::Kind::kTest, .scalar = Noted(loop_.predicate())});
    }
    if (!AddAll(*loop_.Bodies()[WhileThunk::kBody], whole_.steps)) return std::nullopt;
    MergeUses();
    return std::move(whole_);
  }

 private:
  bool AddAll(const ThunkSequence& thunks, std::vector<Step>& steps) {
    return std::ranges::all_of(thunks, [&](const auto& thunk) { return Add(*thunk, steps); });
  }

  // Adds the thunk to the key and the uses. False if it rules the loop out.
  bool Note(const Thunk& thunk) {
    Append(whole_.key, thunk.Describe());
    for (const BufferUse& use : thunk.Uses()) {
      if (use.slice.rotation.count > 1) return false;
      Append(whole_.key, use.kind == UseKind::kRead ? " r" : " w", ToString(use.slice));
      if (use.slice.size > 0) uses_.push_back(use);
    }
    Append(whole_.key, "\n");
    return --room_ >= 0;
  }

  // Adds the expression to the key, and the outer loops that it counts by to the kernel.
  const ScalarExprPtr& Noted(const ScalarExprPtr& scalar) {
    if (std::ranges::count(seen_, scalar.get()) > 0) return scalar;
    seen_.push_back(scalar.get());
    Append(whole_.key, Spelling(scalar->type), " ");
    std::vector<int32_t>& outer = whole_.kernel.outer_loops;
    if (scalar->kind == ScalarExpr::Kind::kIteration && scalar->value != loop_.number() &&
        std::ranges::count(outer, scalar->value) == 0) {
      outer.push_back(static_cast<int32_t>(scalar->value));
    }
    for (const ScalarExprPtr& operand : scalar->operands) Noted(operand);
    return scalar;
  }

  bool Add(const Thunk& thunk, std::vector<Step>& steps) {
    if (As<UninitializedThunk>(thunk) != nullptr) return true;
    if (!Note(thunk)) return false;
    if (const auto* conditional = As<ConditionalThunk>(thunk))
      return AddBranch(*conditional, steps);
    if (thunk.lane() != Lane::kCompute) return false;
    if (const auto* kernel = As<KernelThunk>(thunk)) return AddCalls(*kernel, steps);
    const auto* slice = As<SliceCopyThunk>(thunk);
    if (slice != nullptr ? !slice->is_contiguous() : As<CopyThunk>(thunk) == nullptr) return false;
    const BufferUses uses = thunk.Uses();
    Step copy = {.kind = Step::Kind::kCopy,
                 .addresses = {{uses[0].slice}, {uses[1].slice}},
                 .size = std::min(uses[0].slice.size, uses[1].slice.size)};
    if (slice != nullptr) {
      WholeLoop::Address& array = copy.addresses[slice->kind() == SliceCopyThunk::Kind::kInsert];
      if (array.slice.size > copy.size) array.offsets = OffsetsOf(slice->box());
    }
    if (copy.size > 0) steps.push_back(copy);
    return copy.size <= kLongestCopy;
  }

  std::vector<WholeLoop::Offset> OffsetsOf(const ArrayBox& box) {
    const Dims strides = RowMajorStrides(box.array_dims);
    std::vector<WholeLoop::Offset> offsets;
    for (size_t dim = 0; dim < strides.size(); ++dim) {
      const int64_t highest = box.array_dims[dim] - (box.sizes[dim] - 1) * box.strides[dim] - 1;
      if (highest == 0) continue;
      offsets.push_back({Noted(box.starts[dim]), highest, strides[dim] * box.element_bytes});
    }
    return offsets;
  }

  bool AddCalls(const KernelThunk& thunk, std::vector<Step>& steps) {
    for (const KernelLaunch& launch : thunk.launches()) {
      if (launch.dimensions.blocks != 1) return false;
      Step& call = steps.emplace_back(Step{.kernel = launch.kernel});
      for (const BufferUse& use : thunk.Uses()) call.addresses.push_back({use.slice});
      whole_.callees.push_back(launch.kernel);
    }
    return true;
  }

  bool AddBranch(const ConditionalThunk& thunk, std::vector<Step>& steps) {
    Step step = {.kind = Step::Kind::kBranch, .scalar = Noted(thunk.index())};
    for (const ThunkSequence* branch : thunk.Bodies()) {
      if (!AddAll(*branch, step.branches.emplace_back())) return false;
      Append(whole_.key, "end\n");
    }
    steps.push_back(std::move(step));
    return true;
  }

  void MergeUses() {
    std::ranges::sort(uses_, {}, [](const BufferUse& use) {
      return std::tuple(use.slice.allocation, use.slice.offset);
    });
    std::vector<Slice>& regions = whole_.kernel.regions;
    for (const auto& [slice, kind] : uses_) {
      if (regions.empty() || regions.back().allocation != slice.allocation ||
          regions.back().offset + regions.back().size <= slice.offset) {
        regions.push_back(slice);
        whole_.is_written.push_back(false);
      }
      Slice& region = regions.back();
      region.size = std::max(region.size, slice.offset + slice.size - region.offset);
      if (kind != UseKind::kRead) whole_.is_written.back() = true;
    }
  }

  const WhileThunk& loop_;
  WholeLoop whole_;
  BufferUses uses_;
  std::vector<const ScalarExpr*> seen_;
  int room_ = kMostSteps;
};

}  // namespace

std::optional<WholeLoop> WholeLoop::Of(const WhileThunk& loop) {
  if (loop.trip_count().value_or(kFewestIterations) < kFewestIterations) return std::nullopt;
  return Describer(loop).Run();
}

}  // namespace ferry
