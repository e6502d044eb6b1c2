#include "ferry/passes/overlap/elementwise_body.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ferry/ir/builder.h"
#include "ferry/support/union_find.h"

namespace ferry {
namespace {

Instructions ResultsOf(const Computation& body) {
  return body.root()->Is(Opcode::kTuple) ? body.root()->operands() : Instructions{body.root()};
}

// The scalar that fills `value`, if broadcasts and reshapes of one are all that it is.
const Instruction* FillOf(const Instruction* value) {
  while (value->shape().rank() > 0 &&
         (value->Is(Opcode::kBroadcast) || value->Is(Opcode::kReshape))) {
    value = value->operand(0);
  }
  return value->shape().rank() == 0 ? value : nullptr;
}

bool Streams(const Instruction& instruction) {
  if (instruction.Is(Opcode::kTuple)) return instruction.is_root();
  if (!instruction.shape().is_array()) return false;
  if (instruction.Is(Opcode::kParameter)) return true;
  if (instruction.Is(Opcode::kConstant) || instruction.Is(Opcode::kBroadcast)) {
    return FillOf(&instruction) != nullptr;
  }
  if (instruction.Is(Opcode::kReshape) && instruction.shape().rank() > 0) return true;
  return instruction.Has(kElementwise) &&
         std::ranges::all_of(instruction.operands(), [&](const Instruction* operand) {
           return operand->shape().dims() == instruction.shape().dims();
         });
}

// What the group's results are computed from.
absl::flat_hash_set<const Instruction*> Needed(const Computation& body,
                                               const ElementwiseGroup& group) {
  const Instructions results = ResultsOf(body);
  absl::flat_hash_set<const Instruction*> needed;
  Instructions pending;
  for (const int64_t result : group.results) pending.push_back(results[result]);
  while (!pending.empty()) {
    const Instruction* next = pending.back();
    pending.pop_back();
    if (!needed.insert(next).second) continue;
    pending.insert(pending.end(), next->operands().begin(), next->operands().end());
  }
  return needed;
}

}  // namespace

std::optional<std::vector<ElementwiseGroup>> FindElementwiseGroups(const Computation& body) {
  const Instructions order = body.PostOrder();
  absl::flat_hash_map<const Instruction*, int32_t> ids;
  UnionFind sets(order.size());
  for (const Instruction* instruction : order) {
    if (!Streams(*instruction)) return std::nullopt;
    const auto id = static_cast<int32_t>(ids.size());
    ids[instruction] = id;
    if (instruction->Is(Opcode::kTuple)) continue;
    for (const Instruction* operand : instruction->operands()) {
      if (FillOf(operand) == nullptr) sets.Join(id, ids.at(operand));
    }
  }
  std::vector<ElementwiseGroup> groups;
  absl::flat_hash_map<int32_t, size_t> group_of_set;
  const Instructions results = ResultsOf(body);
  for (int64_t leaf = 0; leaf < results.size(); ++leaf) {
    const auto [at, is_new] = group_of_set.emplace(sets.Find(ids.at(results[leaf])), groups.size());
    if (is_new) groups.push_back({.element_count = results[leaf]->shape().element_count()});
    groups[at->second].results.push_back(leaf);
  }
  for (ElementwiseGroup& group : groups) {
    for (const Instruction* needed : Needed(body, group)) {
      if (needed->Is(Opcode::kParameter)) group.parameters.push_back(needed->parameter_number());
    }
    std::ranges::sort(group.parameters);
  }
  return groups;
}

Computation* CloneOnVectors(const Computation& body, const ElementwiseGroup& group,
                            int64_t length) {
  Computation* clone = body.module().AddComputation(body.name());
  clone->set_execution_thread(body.execution_thread());
  const auto resize = [&](const Shape& shape) {
    return shape.rank() == 0 ? shape : shape.WithDims({length});
  };
  absl::flat_hash_map<const Instruction*, Instruction*> clones;
  for (const int64_t number : group.parameters) {
    const Instruction* parameter = body.parameter(number);
    clones[parameter] = clone->AddParameter(resize(parameter->shape()), parameter->name());
  }
  const absl::flat_hash_set<const Instruction*> needed = Needed(body, group);
  for (const Instruction* original : body.PostOrder()) {
    if (!needed.contains(original) || original->Is(Opcode::kParameter)) continue;
    Instructions operands;
    for (const Instruction* operand : original->operands()) operands.push_back(clones.at(operand));
    Instruction* result = nullptr;
    if (const Instruction* fill = FillOf(original); fill != nullptr && fill != original) {
      result = Builder(clone, original).Broadcast(clones.at(fill), {length});
    } else if (original->Is(Opcode::kReshape)) {
      result = operands[0];
    } else {
      result = clone->AddClone(*original, operands);
      result->mutable_shape() = resize(original->shape());
    }
    clones[original] = result;
  }
  const Instructions all_results = ResultsOf(body);
  Instructions results;
  for (const int64_t leaf : group.results) results.push_back(clones.at(all_results[leaf]));
  clone->set_root(results.size() == 1 ? results[0] : Builder(clone).Tuple(results));
  for (Instruction* instruction : clone->instructions()) clone->RemoveIfDead(instruction);
  return clone;
}

Instructions CallOnVectors(const Instruction& caller, const ElementwiseGroup& group,
                           Computation* clone, InstructionSpan operands) {
  Instruction* call = caller.parent()->AddClone(caller, operands);
  call->SetCallees({clone});
  call->mutable_shape() = clone->root()->shape();
  const std::vector<ShapeIndex> leaves = call->shape().LeafIndices();
  for (size_t i = 0; i < leaves.size(); ++i) {
    const Shape& old = caller.shape();
    call->mutable_shape().at(leaves[i]).set_space(
        (old.is_tuple() ? old.element(group.results[i]) : old).space());
  }
  return Builder(call).Leaves(call);
}

}  // namespace ferry
