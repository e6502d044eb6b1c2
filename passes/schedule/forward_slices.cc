#include "ferry/passes/schedule/forward_slices.h"

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ferry/ir/builder.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/schedule/flat_arrays.h"
#include "ferry/support/range_map.h"

namespace ferry {
namespace {

// A slice that lies within what one update wrote.
struct Forwarding {
  Instruction* slice;
  Instruction* update;
};

// A run of updates, each of the one before.
class Chain {
 public:
  Chain(Instruction* first, absl::flat_hash_set<const Instruction*>& visited) {
    for (Instruction* update = first; update != nullptr;) {
      visited.insert(update);
      const ElementRange range = *ContiguousRange(*update);
      writers_.Assign(range.begin, range.end, update);
      update = VisitUsers(update);
    }
  }

  const std::vector<Forwarding>& forwardings() const { return forwardings_; }
  // Slices of what no update has touched so far.
  const Instructions& untouched() const { return untouched_; }
  bool is_otherwise_needed() const { return is_otherwise_needed_; }

 private:
  // Returns the next update, if there is one.
  Instruction* VisitUsers(Instruction* version) {
    Instruction* next = nullptr;
    for (Instructions views = {version}; !views.empty();) {
      const Instruction* view = views.back();
      views.pop_back();
      is_otherwise_needed_ |= view->is_root();
      for (Instruction* user : view->users()) {
        if (user->Is(Opcode::kReshape)) {
          views.push_back(user);
        } else if (next == nullptr && IsStaticUpdate(*user) && user->operand(1) != view &&
                   user->operand(0) == view) {
          next = user;
        } else if (Instruction* writer = SoleWriter(*user)) {
          forwardings_.push_back({user, writer});
        } else {
          if (IsUntouched(*user)) untouched_.push_back(user);
          is_otherwise_needed_ = true;
        }
      }
    }
    return next;
  }

  bool IsUntouched(const Instruction& slice) {
    const std::optional<ElementRange> range =
        slice.Is(Opcode::kSlice) ? ContiguousRange(slice) : std::nullopt;
    bool is_untouched = range.has_value();
    if (range) {
      writers_.Visit(range->begin, range->end,
                     [&](int64_t, int64_t, Instruction*) { is_untouched = false; });
    }
    return is_untouched;
  }

  Instruction* SoleWriter(const Instruction& slice) {
    if (!slice.Is(Opcode::kSlice)) return nullptr;
    const std::optional<ElementRange> range = ContiguousRange(slice);
    if (!range) return nullptr;
    Instruction* sole = nullptr;
    int64_t covered = 0;
    writers_.Visit(range->begin, range->end, [&](int64_t begin, int64_t end, Instruction* writer) {
      if (sole == nullptr) sole = writer;
      if (writer == sole) covered += end - begin;
    });
    return covered == range->size() ? sole : nullptr;
  }

  RangeMap<Instruction*> writers_;
  std::vector<Forwarding> forwardings_;
  Instructions untouched_;
  bool is_otherwise_needed_ = false;
};

// Applies all forwardings of a chain.
void Forward(const Chain& chain) {
  absl::flat_hash_map<const Instruction*, Instruction*> layers;
  Instructions leftovers;
  for (const auto& [slice, update] : chain.forwardings()) {
    Instruction*& layer = layers[update];
    if (layer == nullptr) {
      layer = update->operand(1);
      if (TransferDirection(*update)) layer = Builder(update).Copy(layer, MemorySpace::kHost);
    }
    Builder builder(slice);
    const int64_t base = ContiguousRange(*update)->begin;
    const ElementRange range = *ContiguousRange(*slice);
    Instruction* part = FlatSlice(builder, layer, {range.begin - base, range.end - base});
    if (TransferDirection(*slice) && part->Is(Opcode::kSlice) && part != SkipReshapes(layer)) {
      part->mutable_shape().set_space(MemorySpace::kDevice);
    } else if (TransferDirection(*slice)) {
      part = builder.Copy(part, MemorySpace::kDevice);
    }
    leftovers.push_back(slice->operand(0));
    slice->parent()->Replace(slice, builder.Reshape(part, slice->shape().dims()));
  }
  for (Instruction* leftover : leftovers) leftover->parent()->RemoveIfDead(leftover);
}

}  // namespace

absl::StatusOr<bool> ForwardSlices(Module& module) {
  bool changed = false;
  for (Computation* computation : module.ControlFlowComputations()) {
    absl::flat_hash_set<const Instruction*> visited;
    for (Instruction* first : computation->PostOrder()) {
      if (first->removed() || visited.contains(first) || !IsStaticUpdate(*first)) continue;
      const Chain chain(first, visited);
      // Such a load need not wait for the stores before it.
      for (Instruction* load : first->shape().on_host() ? chain.untouched() : Instructions()) {
        load->SetOperand(
            0, Builder(load).Reshape(first->operand(0), load->operand(0)->shape().dims()));
        changed = true;
      }
      // A second host copy of a layer would be a second transfer.
      if (first->shape().on_host() && chain.is_otherwise_needed()) continue;
      Forward(chain);
      changed |= !chain.forwardings().empty();
    }
  }
  return changed;
}

}  // namespace ferry
