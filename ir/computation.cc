#include "ferry/ir/computation.h"

#include <utility>

#include "ferry/ir/module.h"
#include "ferry/support/status.h"

namespace ferry {

Computation::Computation(Module* module, std::string name)
    : module_(module), name_(std::move(name)) {}

Computation::~Computation() = default;

Instruction* Computation::Add(Opcode opcode, Shape shape, InstructionSpan operands,
                              Attributes attributes, std::string_view name) {
  Instruction* added = list_
                           .emplace_back(new Instruction(this, module_->NextInstructionId(), opcode,
                                                         std::move(shape), std::move(attributes)))
                           .get();
  added->slot_ = std::ssize(list_) - 1;
  added->name_ = names_.Claim(name.empty() ? Spelling(opcode) : name);
  added->SetOperands(operands);
  ++live_count_;
  if (opcode == Opcode::kParameter) {
    const int64_t number = added->parameter_number();
    if (number >= parameters_.size()) parameters_.resize(number + 1);
    FERRY_CHECK(parameters_[number] == nullptr);
    parameters_[number] = added;
  }
  return added;
}

Instruction* Computation::AddParameter(Shape shape, std::string_view name) {
  return Add(Opcode::kParameter, std::move(shape), {}, ParameterAttrs{std::ssize(parameters_)},
             name);
}

Instruction* Computation::AddClone(const Instruction& original, InstructionSpan operands) {
  Instruction* clone =
      Add(original.opcode(), original.shape(), operands, original.attributes(), original.name());
  if (!original.callees_.empty()) clone->SetCallees(original.callees_);
  clone->frontend_attributes_ = original.frontend_attributes_;
  clone->raw_attributes_ = original.raw_attributes_;
  clone->InheritOrigin(original);
  return clone;
}

Instruction* Computation::AddInlined(const Computation& callee, InstructionSpan arguments) {
  Instructions clones(callee.list_.size());
  Instructions operands;
  for (const Instruction* original : callee.PostOrder()) {
    if (original->Is(Opcode::kParameter)) {
      clones[original->slot_] = arguments[original->parameter_number()];
      continue;
    }
    operands.clear();
    for (const Instruction* operand : original->operands()) {
      operands.push_back(clones[operand->slot_]);
    }
    Instruction* clone = clones[original->slot_] = AddClone(*original, operands);
    for (const Instruction* predecessor : original->control_predecessors()) {
      clone->AddControlPredecessor(clones[predecessor->slot_]);
    }
  }
  return clones[callee.root()->slot_];
}

void Computation::Remove(Instruction* instruction) {
  FERRY_CHECK(instruction->parent() == this && !instruction->removed());
  FERRY_CHECK(instruction->users().empty() && instruction != root_);
  for (Instruction* successor : instruction->control_successors()) {
    for (Instruction* predecessor : instruction->control_predecessors()) {
      successor->AddControlPredecessor(predecessor);
    }
  }
  instruction->DropControlDependencies();
  instruction->SetOperands({});
  instruction->removed_ = true;
  if (!instruction->callees_.empty()) callers_.reset();
  --live_count_;
  if (instruction->Is(Opcode::kParameter)) {
    const int64_t number = instruction->parameter_number();
    parameters_.erase(parameters_.begin() + number);
    for (int64_t i = number; i < parameters_.size(); ++i) {
      parameters_[i]->attrs<ParameterAttrs>().number = i;
    }
  }
}

void Computation::Replace(Instruction* instruction, Instruction* replacement) {
  instruction->ReplaceAllUsesWith(replacement);
  if (instruction != replacement && instruction->users().empty() &&
      !instruction->Is(Opcode::kParameter)) {
    Remove(instruction);
  }
}

void Computation::RemoveIfDead(Instruction* instruction) {
  Instructions pending = {instruction};
  while (!pending.empty()) {
    Instruction* next = pending.back();
    pending.pop_back();
    if (next->removed() || !next->users().empty() || next == root_ ||
        next->Is(Opcode::kParameter) || next->HasSideEffect()) {
      continue;
    }
    pending.insert(pending.end(), next->operands().begin(), next->operands().end());
    Remove(next);
  }
}

Instructions Computation::instructions() const {
  Instructions live;
  live.reserve(live_count_);
  const bool all_live = list_.size() == live_count_;
  for (const auto& instruction : list_) {
    if (all_live || !instruction->removed()) live.push_back(instruction.get());
  }
  return live;
}

Instructions Computation::Callers() const {
  if (callers_) return *callers_;
  Instructions callers;
  for (const auto& instruction : list_) {
    if (!instruction->removed() && !instruction->callees_.empty())
      callers.push_back(instruction.get());
  }
  return callers;
}

Instructions Computation::PostOrder() const {
  if (is_in_post_order_) return instructions();
  struct Visit {
    Instruction* instruction;
    size_t next_input = 0;
  };
  Instructions order;
  order.reserve(live_count_);
  std::vector<bool> seen(list_.size());
  std::vector<Visit> stack;
  const auto enter = [&](Instruction* instruction) {
    if (seen[instruction->slot_]) return;
    seen[instruction->slot_] = true;
    stack.push_back({instruction});
  };
  for (const auto& start : list_) {
    if (!start->removed()) enter(start.get());
    while (!stack.empty()) {
      Instruction* top = stack.back().instruction;
      const size_t input = stack.back().next_input++;
      const size_t operand_count = top->operands_.size();
      if (input < operand_count) {
        enter(top->operands_[input]);
      } else if (input - operand_count < top->control_predecessors_.size()) {
        enter(top->control_predecessors_[input - operand_count]);
      } else {
        order.push_back(top);
        stack.pop_back();
      }
    }
  }
  return order;
}

void Computation::SetOrder(InstructionSpan order) {
  FERRY_CHECK(order.size() == live_count_);
  std::vector<std::unique_ptr<Instruction>> list;
  list.reserve(list_.size());
  for (const Instruction* instruction : order) {
    FERRY_CHECK(instruction->parent() == this && list_[instruction->slot_] != nullptr);
    list.push_back(std::move(list_[instruction->slot_]));
  }
  for (auto& removed : list_) {
    if (removed != nullptr) list.push_back(std::move(removed));
  }
  list_ = std::move(list);
  is_in_post_order_ = false;
  callers_.reset();
  for (int64_t slot = 0; slot < list_.size(); ++slot) list_[slot]->slot_ = slot;
}

void Computation::Compact() {
  if (!is_in_post_order_ || list_.size() > live_count_) {
    SetOrder(PostOrder());
    list_.resize(live_count_);
    is_in_post_order_ = true;
  }
  if (!callers_) callers_ = Callers();
}

}  // namespace ferry
