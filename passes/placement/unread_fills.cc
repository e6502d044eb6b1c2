#include "ferry/passes/placement/unread_fills.h"

#include <algorithm>
#include <optional>

#include "ferry/ir/builder.h"
#include "ferry/ir/integer_ops.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/slices.h"
#include "ferry/passes/placement/flow_graph.h"
#include "ferry/passes/rewriting/loop_building.h"

namespace ferry {
namespace {

// The proof gives up after this many uses. Filling is always right.
constexpr int64_t kMaxVisitedUses = 512;

// What an access covers of one dimension.
struct Extent {
  std::optional<int64_t> start;
  const Instruction* index = nullptr;  // Of a dynamic access.
  int64_t size = 0;
};
using Box = std::vector<Extent>;

Box BoxOf(const Instruction& access) {
  const Shape& whole = access.operand(0)->shape();
  Box box;
  for (int64_t dim = 0; dim < whole.rank(); ++dim) {
    if (access.Is(Opcode::kSlice)) {
      const auto& slice = access.attrs<SliceAttrs>();
      box.push_back({.start = slice.starts[dim], .size = slice.limits[dim] - slice.starts[dim]});
      continue;
    }
    const Instruction* index = StartOperands(access)[dim];
    const int64_t size = BoxSizes(access)[dim];
    std::optional<int64_t> start = size == whole.dim(dim) ? 0 : ConstantInteger(*index);
    if (start) start = ClampStart(index->shape().type(), *start, whole.dim(dim) - size);
    box.push_back({.start = start, .index = index, .size = size});
  }
  return box;
}

class WrittenElements {
 public:
  explicit WrittenElements(Dims dims) : dims_(std::move(dims)) {}

  bool none() const { return boxes_.empty(); }
  bool all() const { return counted_ == Product(dims_); }

  void Add(Box box) {
    const bool is_fixed =
        std::ranges::all_of(box, [](const Extent& e) { return e.start.has_value(); });
    if (is_fixed && std::ranges::all_of(boxes_, [&](const Box& b) { return Disjoint(b, box); })) {
      int64_t volume = 1;
      for (const Extent& extent : box) volume *= extent.size;
      counted_ += volume;
    }
    boxes_.push_back(std::move(box));
  }

  bool Cover(const Box& read) const {
    return std::ranges::any_of(boxes_, [&](const Box& written) { return Inside(read, written); });
  }

 private:
  static bool Disjoint(const Box& a, const Box& b) {
    return !std::ranges::equal(a, b, [](const Extent& x, const Extent& y) {
      return !x.start || !y.start || (*x.start < *y.start + y.size && *y.start < *x.start + x.size);
    });
  }

  bool Inside(const Box& inner, const Box& outer) const {
    for (size_t dim = 0; dim < dims_.size(); ++dim) {
      const Extent& in = inner[dim];
      const Extent& out = outer[dim];
      const bool inside = in.start && out.start ? *out.start <= *in.start &&
                                                      *in.start + in.size <= *out.start + out.size
                                                : in.index == out.index && in.size == out.size;
      if (!inside && out.size != dims_[dim]) return false;
    }
    return true;
  }

  Dims dims_;
  std::vector<Box> boxes_;
  int64_t counted_ = 0;  // Elements of the boxes that are known not to overlap an earlier one.
};

bool LoopOverwrites(const FlowGraph& graph, const Use& use) {
  const Instruction* loop = use.user;
  if (graph.owner(use.from) != loop->operand(0)) return false;
  const ShapeIndex slot = loop->shape().LeafIndices()[use.from - graph.FirstLeaf(loop->operand(0))];
  return slot.size() == 1 && OverwritesSlot(*loop, slot[0]);
}

bool MayBeRead(const FlowGraph& graph, const Instruction& fill) {
  std::vector<std::pair<Leaf, WrittenElements>> pending;
  pending.emplace_back(graph.FirstLeaf(&fill), fill.shape().dims());
  int64_t visited = 0;
  while (!pending.empty()) {
    const auto [leaf, written] = std::move(pending.back());
    pending.pop_back();
    for (const Use& use : graph.UsesOf(leaf)) {
      if (++visited > kMaxVisitedUses) return true;
      if (use.user->Is(Opcode::kWhile)) {
        if (!LoopOverwrites(graph, use)) return true;
      } else if (use.flow == Flow::kForward) {
        pending.emplace_back(use.to, written);
      } else if (use.flow == Flow::kView && written.none()) {
        pending.emplace_back(use.to, use.user->shape().dims());
      } else if (use.flow == Flow::kTarget) {
        WrittenElements after = written;
        after.Add(BoxOf(*use.user));
        if (!after.all()) pending.emplace_back(use.to, std::move(after));
      } else if (use.flow != Flow::kSliced || !written.Cover(BoxOf(*use.user))) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

void DropUnreadFills(Module& module, InstructionSpan fills) {
  if (fills.empty()) return;
  const FlowGraph graph(module);
  Instructions unread;
  for (Instruction* fill : fills) {
    if (!MayBeRead(graph, *fill)) unread.push_back(fill);
  }
  for (Instruction* fill : unread) {
    Builder b(fill);
    fill->ReplaceAllUsesWith(Uninitialized(b, fill->shape()));
    fill->parent()->RemoveIfDead(fill);
  }
}

}  // namespace ferry
