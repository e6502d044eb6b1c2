#include "ferry/passes/schedule/stream_updates.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/builder.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/buffers/dataflow.h"
#include "ferry/passes/analysis/dependencies.h"
#include "ferry/passes/analysis/engines.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/passes/schedule/elementwise_body.h"
#include "ferry/passes/schedule/flat_arrays.h"
#include "ferry/support/math.h"
#include "ferry/support/union_find.h"

namespace ferry {
namespace {

// Pieces begin at multiples of this many elements, so that they are views of their arrays.
constexpr int64_t kPieceAlignment = kViewAlignment;
// Bounds the growth of the program, whatever the chunk size.
constexpr int64_t kMaxPieces = 1024;

// A step that can run on any part of its arrays.
struct Member {
  Instruction* step;
  ElementwiseGroup group;
};

bool IsLoneElementwise(const Instruction& step) {
  return step.Has(kElementwise) && IsOnDevice(step) && !HasControlEdges(step);
}

std::optional<Member> AsMember(Instruction* step) {
  if (step->Is(Opcode::kCopy) && TransferDirection(*step)) {
    return Member{step, {{0}, {0}, step->shape().element_count()}};
  }
  if (IsLoneElementwise(*step)) {
    const Dims numbers = Sequence(step->operand_count());
    return Member{step, {{0}, {numbers.begin(), numbers.end()}, step->shape().element_count()}};
  }
  if ((!step->Is(Opcode::kFusion) && !step->IsCustomCall(kHostExecute)) || step->HasSideEffect()) {
    return std::nullopt;
  }
  const auto is_element = [](const Instruction* user) {
    return user->Is(Opcode::kGetTupleElement);
  };
  if (step->shape().is_tuple() &&
      (step->is_root() || !std::ranges::all_of(step->users(), is_element))) {
    return std::nullopt;
  }
  std::optional<std::vector<ElementwiseGroup>> groups = FindElementwiseGroups(*step->callee());
  if (!groups || groups->size() != 1) return std::nullopt;
  return Member{step, std::move(groups->front())};
}

// A step and a leaf of its result.
using Origin = std::pair<Instruction*, int64_t>;

Origin OriginOf(Instruction* value) {
  value = SkipReshapes(value);
  if (value->Is(Opcode::kGetTupleElement)) return {value->operand(0), value->tuple_index()};
  return {value, 0};
}

// The members of one computation, joined where one reads another. Each is in post order.
std::vector<std::vector<Member>> FindRegions(const Computation& computation) {
  std::vector<Member> members;
  absl::flat_hash_map<const Instruction*, int32_t> ids;
  UnionFind sets(computation.instruction_count());
  for (Instruction* step : computation.PostOrder()) {
    std::optional<Member> member = AsMember(step);
    if (!member || member->group.element_count <= kPieceAlignment) continue;
    const auto id = static_cast<int32_t>(members.size());
    ids[step] = id;
    for (const int64_t number : member->group.parameters) {
      const auto producer = ids.find(OriginOf(step->operand(number)).first);
      if (producer == ids.end()) continue;
      // A round trip is a pause between two computations, not a stream through one.
      if (step->Is(Opcode::kCopy) && producer->first->Is(Opcode::kCopy)) continue;
      sets.Join(id, producer->second);
    }
    members.push_back(*std::move(member));
  }
  std::vector<std::vector<Member>> regions(members.size());
  for (int32_t id = 0; id < members.size(); ++id) {
    regions[sets.Find(id)].push_back(std::move(members[id]));
  }
  std::erase_if(regions, [](const std::vector<Member>& region) {
    return region.size() < 2 ||
           std::ranges::all_of(
               region, [](const Member& member) { return !EngineOf(*member.step); });
  });
  return regions;
}

// The donated parameter whose buffer each of the entry's results goes into, by the result's origin.
absl::flat_hash_map<Origin, Instruction*> FindDonors(const Module& module) {
  Computation& entry = *module.entry();
  absl::flat_hash_map<Origin, Instruction*> donors;
  for (const InputOutputAlias& alias : module.header().aliases) {
    Instruction* result = entry.root();
    size_t depth = 0;
    for (; depth < alias.output.size() && result->Is(Opcode::kTuple); ++depth) {
      result = result->operand(alias.output[depth]);
    }
    Instruction* parameter = entry.parameter(alias.parameter);
    if (depth == alias.output.size() && parameter->shape() == result->shape()) {
      donors.emplace(OriginOf(result), parameter);
    }
  }
  return donors;
}

class Streamer {
 public:
  Streamer(const std::vector<Member>& region,
           const absl::flat_hash_map<Origin, Instruction*>& donors)
      : region_(region), donors_(donors), count_(region[0].group.element_count) {}

  bool Run(int64_t chunk_bytes) {
    ChoosePieces(chunk_bytes);
    if (ranges_.size() < 2) return false;
    for (const ElementRange& range : ranges_) {
      for (const Member& member : region_) AddPiece(member, range);
    }
    for (const Member& member : region_) Reassemble(*member.step);
    return true;
  }

 private:
  // Notes where the updates that built an operand begin and end, and when the last to touch each
  // part is made: instructions that are newer come from later iterations.
  void NoteLayers(Instruction* operand, std::map<int64_t, int64_t>& ready_at) const {
    for (Instruction* update = SkipReshapes(operand); IsStaticUpdate(*update);
         update = SkipReshapes(update->operand(0))) {
      const ElementRange layer = *ContiguousRange(*update);
      if (layer.begin % kPieceAlignment != 0) continue;
      ready_at[layer.begin] = std::max(ready_at[layer.begin], update->id());
    }
  }

  void ChoosePieces(int64_t chunk_bytes) {
    int64_t width = 1;
    std::map<int64_t, int64_t> ready_at = {{0, 0}};
    for (const Member& member : region_) {
      for (const Shape& leaf : member.step->shape().Leaves()) {
        width = std::max<int64_t>(width, ByteWidth(leaf.type()));
      }
      for (Instruction* operand : member.step->operands()) {
        if (operand->shape().element_count() == count_) NoteLayers(operand, ready_at);
      }
    }
    if (count_ * width <= chunk_bytes) return;
    if (ready_at.size() > kMaxPieces) ready_at = {{0, 0}};
    const int64_t longest = std::max(chunk_bytes / width, CeilDiv(count_, kMaxPieces));
    for (auto layer = ready_at.begin(); layer != ready_at.end(); ++layer) {
      const int64_t end = std::next(layer) == ready_at.end() ? count_ : std::next(layer)->first;
      const int64_t size = end - layer->first;
      const int64_t length = RoundUp(CeilDiv(size, CeilDiv(size, longest)), kPieceAlignment);
      for (int64_t begin = layer->first; begin < end; begin += length) {
        ranges_.push_back({begin, std::min(begin + length, end)});
      }
    }
    std::ranges::stable_sort(ranges_, {}, [&](const ElementRange& range) {
      return std::prev(ready_at.upper_bound(range.begin))->second;
    });
  }

  Instruction* PieceOf(Builder& builder, Instruction* operand, ElementRange range) {
    if (operand->shape().rank() == 0) return operand;
    const auto streamed = pieces_.find(OriginOf(operand));
    return streamed != pieces_.end() ? streamed->second.back() : FlatSlice(builder, operand, range);
  }

  void AddPiece(const Member& member, ElementRange range) {
    Instruction& step = *member.step;
    Builder builder(&step);
    Instructions operands;
    for (const int64_t number : member.group.parameters) {
      operands.push_back(PieceOf(builder, step.operand(number), range));
    }
    Instructions results;
    if (step.Has(kElementwise)) {
      results = {step.parent()->AddClone(step, operands)};
      results[0]->mutable_shape() = step.shape().WithDims({range.size()});
    } else if (!step.Is(Opcode::kCopy)) {
      Computation*& body = bodies_[{&step, range.size()}];
      if (body == nullptr) body = CloneOnVectors(*step.callee(), member.group, range.size());
      results = CallOnVectors(step, member.group, body, operands);
    } else if (operands[0]->shape().on_host() && !pieces_.contains(OriginOf(step.operand(0)))) {
      operands[0]->mutable_shape().set_space(MemorySpace::kDevice);  // The slice is the load.
      results = operands;
    } else {
      results = {builder.Copy(operands[0], step.shape().space())};
    }
    for (int64_t leaf = 0; leaf < results.size(); ++leaf) {
      pieces_[{&step, leaf}].push_back(results[leaf]);
    }
  }

  Instruction* Assemble(const Origin& origin, const Shape& shape) {
    Builder builder(origin.first);
    const auto donor = donors_.find(origin);
    Instruction* whole = donor != donors_.end()
                             ? builder.Reshape(donor->second, {count_})
                             : builder.Op(Opcode::kCustomCall, shape.WithDims({count_}), {},
                                          CustomCallAttrs{std::string(kAllocateBuffer)});
    for (size_t i = 0; i < ranges_.size(); ++i) {
      Instruction* piece = pieces_.at(origin)[i];
      // The update is the store.
      if (TransferDirection(*piece) == Direction::kDeviceToHost) piece = piece->operand(0);
      whole = builder.DynamicUpdateSlice(whole, piece,
                                         {builder.Integer(ranges_[i].begin, ElementType::kS64)});
    }
    return builder.Reshape(whole, shape.dims());
  }

  // Whatever this builds that nothing reads, and the member itself, is left to be removed.
  void Reassemble(Instruction& step) {
    if (!step.shape().is_tuple()) {
      step.ReplaceAllUsesWith(Assemble({&step, 0}, step.shape()));
      return;
    }
    for (Instruction* element : step.users()) {
      element->ReplaceAllUsesWith(Assemble({&step, element->tuple_index()}, element->shape()));
    }
  }

  const std::vector<Member>& region_;
  const absl::flat_hash_map<Origin, Instruction*>& donors_;
  int64_t count_;
  std::vector<ElementRange> ranges_;  // In the order in which their inputs become ready.
  absl::flat_hash_map<Origin, Instructions> pieces_;
  absl::flat_hash_map<std::pair<const Instruction*, int64_t>, Computation*> bodies_;
};

}  // namespace

absl::StatusOr<bool> StreamUpdates(Module& module, const CompileOptions& options) {
  bool changed = false;
  const absl::flat_hash_map<Origin, Instruction*> donors = FindDonors(module);
  for (Computation* computation : module.ControlFlowComputations()) {
    bool streamed = false;
    for (const std::vector<Member>& region : FindRegions(*computation)) {
      streamed |= Streamer(region, donors).Run(options.chunk_bytes);
    }
    if (!streamed) continue;
    for (Instruction* instruction : computation->instructions())
      computation->RemoveIfDead(instruction);
    changed = true;
  }
  if (changed) module.RemoveUnreachableComputations();
  return changed;
}

}  // namespace ferry
