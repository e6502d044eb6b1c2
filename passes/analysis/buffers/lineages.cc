#include "ferry/passes/analysis/buffers/lineages.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/buffers/dataflow.h"
#include "ferry/passes/analysis/dependencies.h"
#include "ferry/passes/analysis/flat_state.h"
#include "ferry/passes/analysis/layer_stacks.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/analysis/queries.h"
#include "ferry/support/union_find.h"

namespace ferry {
namespace {

// A scatter or gather is worth a trip to the CPU if the array is this many times its part.
constexpr int64_t kSparseRatio = 4;

bool IsDeviceArray(const Shape& shape) { return shape.is_array() && !shape.on_host(); }

bool IsOnlyFirstOperand(const Instruction& user, const Instruction& value) {
  return user.operand(0) == &value && std::ranges::count(user.operands(), &value) == 1;
}

bool IsOnlyTakenApart(const Instruction& tuple) {
  return !tuple.is_root() && std::ranges::all_of(tuple.users(), [](const Instruction* user) {
    return user->Is(Opcode::kGetTupleElement) &&
           (!user->shape().is_tuple() || IsOnlyTakenApart(*user));
  });
}

// A tile loop's whole operands are better loaded once, before it.
bool IsLoadedBefore(const Instruction& loop, int64_t slot) {
  if (!IsTileLoop(loop) || !IsInvariantSlot(loop, slot)) return false;
  const Instruction& value = *loop.while_body()->root()->operand(slot);
  return std::ranges::any_of(UsersInBody(loop, slot), [&](const Instruction* user) {
    const Instruction* inner = LoopStartedBy(*user);
    if (inner == nullptr) return !ReadsPart(*user, value);
    return IsLoadedBefore(*inner,
                          std::ranges::find(user->operands(), &value) - user->operands().begin());
  });
}

// Starts with a lineage for each slot and boundary leaf, and joins those that values connect.
class LineageFinder {
 public:
  explicit LineageFinder(const Module& module) : module_(module) {}

  std::vector<Lineage> Find() && {
    AddParameters();
    AddResults(module_.entry()->root(), {}, module_.header().result_shape, 0);
    const Instructions flat = FlatControlFlow(module_);
    const absl::flat_hash_set<const Instruction*> is_flat(flat.begin(), flat.end());
    for (const Computation* computation : module_.ControlFlowComputations()) {
      for (Instruction* instruction : computation->PostOrder()) {
        if (is_flat.contains(instruction) || IsFlatBarrier(*instruction)) AddSlots(*instruction);
        if (instruction->Is(Opcode::kCopy) && !HasControlEdges(*instruction) &&
            TransferDirection(*instruction) == Direction::kHostToDevice) {
          AddValue(instruction, NewPart(instruction->shape()));
        }
      }
    }
    return Join();
  }

 private:
  static bool IsFlatBarrier(const Instruction& barrier) {
    return barrier.Is(Opcode::kOptBarrier) && IsPackedFlat(*barrier.operand(0)) &&
           IsReadFlat(barrier);
  }

  int32_t NewPart(const Shape& shape) {
    parts_.push_back({.bytes = shape.byte_size()});
    return static_cast<int32_t>(parts_.size() - 1);
  }

  void AddValue(Instruction* first, int32_t part) {
    for (Instructions pending = {first}; !pending.empty();) {
      Instruction* value = pending.back();
      pending.pop_back();
      parts_[part].values.push_back(value);
      part_of_[value] = part;
      for (Instruction* user : value->users()) {
        if (Continues(*user, *value)) pending.push_back(user);
      }
    }
  }

  void AddPort(Instruction* holder, const ShapeIndex& index, int32_t part) {
    parts_[part].ports.push_back({holder, index});
    if (index.empty()) return AddValue(holder, part);
    for (Instruction* read : holder->users()) {
      if (read->tuple_index() == index[0]) AddPort(read, {index.begin() + 1, index.end()}, part);
    }
  }

  void AddParameters() {
    int64_t leaf = 0;
    for (Instruction* parameter : module_.entry()->parameters()) {
      const bool is_readable = !parameter->shape().is_tuple() || IsOnlyTakenApart(*parameter);
      for (const ShapeIndex& index : parameter->shape().LeafIndices()) {
        if (is_readable && IsDeviceArray(parameter->shape().at(index))) {
          const int32_t part = argument_parts_[leaf] = NewPart(parameter->shape().at(index));
          parts_[part].arguments.push_back(leaf);
          AddPort(parameter, index, part);
        }
        ++leaf;
      }
    }
  }

  void AddResults(Instruction* value, Lineage::Exit exit, const Shape& shape, int64_t leaf) {
    if (IsDeviceArray(shape)) {
      const int32_t part = result_parts_[leaf] = NewPart(shape);
      parts_[part].results.push_back(leaf);
      parts_[part].exits.push_back(exit);
    } else if (value->Is(Opcode::kTuple) && value->users().size() == (exit.tuple ? 1 : 0) &&
               (!exit.tuple || std::ranges::count(exit.tuple->operands(), value) == 1)) {
      for (int64_t i = 0; i < value->operand_count(); leaf += shape.element(i++).leaf_count()) {
        AddResults(value->operand(i), {value, i}, shape.element(i), leaf);
      }
    }
  }

  void AddChannel(const Instructions& writers, const Instructions& readers) {
    const Shape& state = readers[0]->shape();
    for (int64_t slot = 0; slot < state.elements().size(); ++slot) {
      if (!IsDeviceArray(state.element(slot)) || IsLoadedBefore(*readers[0], slot)) continue;
      const int32_t part = NewPart(state.element(slot));
      for (Instruction* writer : writers) parts_[part].exits.push_back({writer, slot});
      for (Instruction* reader : readers) AddPort(reader, {slot}, part);
    }
  }

  void AddSlots(Instruction& control) {
    if (control.Is(Opcode::kOptBarrier)) return AddChannel({control.operand(0)}, {&control});
    if (control.Is(Opcode::kWhile)) {
      const Computation& body = *control.while_body();
      return AddChannel({control.operand(0), body.root()},
                        {&control, body.parameter(0), control.while_condition()->parameter(0)});
    }
    Instructions roots;
    for (int64_t i = 0; i < control.callees().size(); ++i) {
      roots.push_back(control.callee(i)->root());
      AddChannel({control.operand(i + 1)}, {control.callee(i)->parameter(0)});
    }
    AddChannel(roots, {&control});
  }

  std::vector<Lineage> Join() {
    UnionFind sets(parts_.size());
    for (int32_t part = 0; part < parts_.size(); ++part) {
      for (const Lineage::Exit& exit : parts_[part].exits) {
        const auto source = part_of_.find(ValueLeaving(exit, module_));
        if (source != part_of_.end()) sets.Join(part, source->second);
      }
    }
    std::vector<int32_t> shared;    // A part for each donation.
    std::vector<int32_t> tethered;  // Parts whose partner in a donation cannot move.
    const std::vector<std::optional<int32_t>> donors = DonatedLeaves(module_);
    for (int64_t leaf = 0; leaf < donors.size(); ++leaf) {
      if (!donors[leaf]) continue;
      const auto argument = argument_parts_.find(*donors[leaf]);
      const auto result = result_parts_.find(leaf);
      if (argument != argument_parts_.end() && result != result_parts_.end()) {
        sets.Join(argument->second, result->second);
        shared.push_back(result->second);
      } else if (argument != argument_parts_.end()) {
        tethered.push_back(argument->second);
      } else if (result != result_parts_.end()) {
        tethered.push_back(result->second);
      }
    }

    const auto append = [](auto& to, const auto& from) {
      to.insert(to.end(), from.begin(), from.end());
    };
    std::vector<Lineage> lineages(parts_.size(), {.copies = 0});
    for (int32_t id = 0; id < parts_.size(); ++id) {
      const Lineage& part = parts_[id];
      Lineage& whole = lineages[sets.Find(id)];
      append(whole.values, part.values);
      append(whole.ports, part.ports);
      append(whole.exits, part.exits);
      append(whole.arguments, part.arguments);
      append(whole.results, part.results);
      whole.bytes = part.bytes;
      whole.copies += std::ssize(part.arguments) + std::ssize(part.results);
    }
    for (const int32_t part : shared) --lineages[sets.Find(part)].copies;
    for (const int32_t part : tethered) lineages[sets.Find(part)].bytes = 0;
    std::erase_if(lineages, [](const Lineage& lineage) { return lineage.bytes == 0; });
    for (Lineage& lineage : lineages) lineage.copies = std::max<int64_t>(lineage.copies, 1);
    return lineages;
  }

  const Module& module_;
  std::vector<Lineage> parts_;
  absl::flat_hash_map<const Instruction*, int32_t> part_of_;
  absl::flat_hash_map<int64_t, int32_t> argument_parts_;  // By leaf.
  absl::flat_hash_map<int64_t, int32_t> result_parts_;
};

}  // namespace

std::vector<Lineage> FindLineages(const Module& module) { return LineageFinder(module).Find(); }

bool Continues(const Instruction& user, const Instruction& value) {
  if (!IsOnlyFirstOperand(user, value) || !IsOnDevice(user) || HasControlEdges(user)) return false;
  if (user.Is(Opcode::kScatter)) {
    return user.operand_count() == 3 &&
           user.operand(2)->shape().byte_size() * kSparseRatio <= value.shape().byte_size();
  }
  return user.Is(Opcode::kReshape) || user.Is(Opcode::kDynamicUpdateSlice);
}

bool ReadsPart(const Instruction& user, const Instruction& value) {
  if (!IsOnlyFirstOperand(user, value)) return false;
  if (user.Is(Opcode::kGather)) {
    return !HasControlEdges(user) &&
           user.shape().byte_size() * kSparseRatio <= value.shape().byte_size();
  }
  return user.Is(Opcode::kSlice) || user.Is(Opcode::kDynamicSlice);
}

Instruction* ValueLeaving(const Lineage::Exit& exit, const Module& module) {
  return exit.tuple != nullptr ? exit.tuple->operand(exit.operand) : module.entry()->root();
}

}  // namespace ferry
