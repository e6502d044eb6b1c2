#include "ferry/passes/schedule/elementwise_body.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ferry/ir/builder.h"
#include "ferry/support/union_find.h"

namespace ferry {
namespace {

Instruction* ResultOf(const Computation& body, int64_t leaf) {
  return body.root()->Is(Opcode::kTuple) ? body.root()->operand(leaf) : body.root();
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
Instructions Needed(const Computation& body, const ElementwiseGroup& group) {
  Instructions needed;
  absl::flat_hash_set<const Instruction*> seen;
  const auto add = [&](Instruction* instruction) {
    if (seen.insert(instruction).second) needed.push_back(instruction);
  };
  for (const int64_t leaf : group.results) add(ResultOf(body, leaf));
  for (size_t next = 0; next < needed.size();)
    std::ranges::for_each(needed[next++]->operands(), add);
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
  const int64_t result_count = body.root()->shape().leaf_count();
  for (int64_t leaf = 0; leaf < result_count; ++leaf) {
    const Instruction* result = ResultOf(body, leaf);
    const auto [at, is_new] = group_of_set.emplace(sets.Find(ids.at(result)), groups.size());
    if (is_new) groups.push_back({.element_count = result->shape().element_count()});
    groups[at->second].results.push_back(leaf);
  }
  for (ElementwiseGroup& group : groups) {
    group.instructions = Needed(body, group);
    std::ranges::sort(group.instructions, {}, [&](const Instruction* it) { return ids.at(it); });
    for (const Instruction* needed : group.instructions) {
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
  for (const Instruction* original : group.instructions) {
    if (original->Is(Opcode::kParameter)) continue;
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
  Instructions results;
  for (const int64_t leaf : group.results) results.push_back(clones.at(ResultOf(body, leaf)));
  clone->set_root(results.size() == 1 ? results[0] : Builder(clone).Tuple(results));
  for (Instruction* instruction : clone->instructions()) clone->RemoveIfDead(instruction);
  return clone;
}

Instructions CallOnVectors(const Instruction& caller, const ElementwiseGroup& group,
                           Computation* clone, InstructionSpan operands) {
  Shape shape = clone->root()->shape();
  const std::vector<ShapeIndex> leaves = shape.LeafIndices();
  for (size_t i = 0; i < leaves.size(); ++i) {
    const Shape& old = caller.shape();
    shape.at(leaves[i]).set_space((old.is_tuple() ? old.element(group.results[i]) : old).space());
  }
  // Not a clone, which would copy the caller's whole shape for each of its groups.
  Instruction* call = caller.parent()->Add(caller.opcode(), std::move(shape), operands,
                                           caller.attributes(), caller.name());
  call->SetCallees({clone});
  call->InheritOrigin(caller);
  return Builder(call).Leaves(call);
}

}  // namespace ferry
