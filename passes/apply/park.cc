#include "ferry/passes/apply/park.h"

#include <array>

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/builder.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/decisions.h"
#include "ferry/passes/rewriting/loop_building.h"

namespace ferry {
namespace {

Instruction* Transfer(Instruction* value, MemorySpace to) {
  Instruction* copy = Builder(value).Copy(value, to);
  MarkDecision(*copy, Decision::kOffload);
  return copy;
}

// A host call that does what `operation` does, with its result in `space`.
Instruction* RunOnHost(const Instruction& operation, MemorySpace space) {
  Computation* program = operation.module().AddComputation("host_compute");
  for (const Instruction* operand : operation.operands()) {
    Builder(program, operand).Parameter(operand->shape().WithSpace(MemorySpace::kDevice));
  }
  program->set_root(program->AddClone(operation, program->parameters()));
  program->root()->mutable_shape().set_space(MemorySpace::kDevice);
  return Builder(&operation)
      .Op(Opcode::kCustomCall, operation.shape().WithSpace(space), operation.operands(),
          CustomCallAttrs{std::string(kHostExecute)}, {program});
}

// What stands for a value from the device where a host array is expected.
Instruction* OnHost(Instruction* value) {
  if (value->IsCustomCall(kAllocateBuffer)) {
    Builder b(value);
    return Uninitialized(b, value->shape().WithSpace(MemorySpace::kHost));
  }
  if (value->Is(Opcode::kBroadcast) && value->operand(0)->shape().rank() == 0 &&
      !value->operand(0)->shape().on_host()) {
    return RunOnHost(*value, MemorySpace::kHost);
  }
  return Transfer(value, MemorySpace::kHost);
}

void RefreshTuples(Instruction* tuple) {
  std::vector<Shape> shapes;
  for (Instruction* operand : tuple->operands()) {
    if (operand->Is(Opcode::kTuple)) RefreshTuples(operand);
    shapes.push_back(operand->shape());
  }
  tuple->mutable_shape() = Shape::Tuple(std::move(shapes));
}

class Parker {
 public:
  Parker(Module& module, absl::Span<const Lineage* const> lineages)
      : module_(module), lineages_(lineages) {}

  void Run() && {
    for (const Lineage* lineage : lineages_) FindContinuations(*lineage);
    for (const Lineage* lineage : lineages_) MoveShapes(*lineage);
    for (const Lineage* lineage : lineages_) {
      for (const Lineage::Exit& exit : lineage->exits) Store(exit);
    }
    FindStreamedWork();
    for (const Lineage* lineage : lineages_) {
      for (Instruction* value : lineage->values) ServeUsers(value);
    }
    for (Instruction* operation : for_cpu_) {
      operation->parent()->Replace(operation, RunOnHost(*operation, operation->shape().space()));
    }
    for (Instruction* copy : idle_copies_) {
      if (!copy->removed()) copy->parent()->Replace(copy, copy->operand(0));
    }
    for (Instruction* tuple : exit_tuples_) RefreshTuples(tuple);
    Computation& entry = *module_.entry();
    if (entry.root()->Is(Opcode::kTuple)) RefreshTuples(entry.root());
    module_.SetEntry(&entry);
  }

 private:
  void FindContinuations(const Lineage& lineage) {
    for (const Instruction* value : lineage.values) {
      for (const Instruction* user : value->users()) {
        if (Continues(*user, *value)) continuations_.insert(user);
      }
    }
  }

  void MoveShapes(const Lineage& lineage) {
    for (const Lineage::Port& port : lineage.ports) {
      port.holder->mutable_shape().at(port.index).set_space(MemorySpace::kHost);
    }
    for (Instruction* value : lineage.values) {
      value->mutable_shape().set_space(MemorySpace::kHost);
      if (value->Is(Opcode::kDynamicUpdateSlice)) MarkDecision(*value, Decision::kOffload);
      if (value->Is(Opcode::kScatter)) for_cpu_.push_back(value);
      if (value->Is(Opcode::kCopy)) idle_copies_.push_back(value);
    }
  }

  void Store(const Lineage::Exit& exit) {
    Instruction* value = ValueLeaving(exit, module_);
    if (!value->shape().on_host()) value = OnHost(value);
    if (exit.tuple == nullptr) return module_.entry()->set_root(value);
    exit.tuple->SetOperand(exit.operand, value);
    exits_.insert({exit.tuple, exit.operand});
    if (is_exit_tuple_.insert(exit.tuple).second) exit_tuples_.push_back(exit.tuple);
  }

  // Elementwise work that ends in a store can pass through the device in pieces, if its loads serve
  // nothing else.
  void FindStreamedWork() {
    Instructions pending;
    for (const Computation* computation : module_.ControlFlowComputations()) {
      for (const Instruction* store : computation->instructions()) {
        if (store->Is(Opcode::kCopy) && TransferDirection(*store) == Direction::kDeviceToHost) {
          pending.push_back(store->operand(0));
        }
      }
    }
    while (!pending.empty()) {
      const Instruction* next = pending.back();
      pending.pop_back();
      if ((next->Has(kElementwise) || next->Is(Opcode::kReshape)) &&
          streamed_.insert(next).second) {
        pending.insert(pending.end(), next->operands().begin(), next->operands().end());
      }
    }
  }

  void ServeUsers(Instruction* value) {
    std::array<Instruction*, 2> loads = {};  // For other work, and for streamed work.
    for (Instruction* user : Instructions(value->users())) {
      if (user->IsCustomCall(kHostExecute)) continue;
      if (user->Is(Opcode::kCopy) && user->shape().on_host()) {
        idle_copies_.push_back(user);
      } else if (!ReadsPart(*user, *value)) {
        Instruction*& load = loads[streamed_.contains(user)];
        for (int64_t i = continuations_.contains(user) ? 1 : 0; i < user->operand_count(); ++i) {
          if (user->operand(i) != value || exits_.contains({user, i})) continue;
          if (load == nullptr) load = Transfer(value, MemorySpace::kDevice);
          user->SetOperand(i, load);
        }
      } else if (user->Is(Opcode::kGather)) {
        for_cpu_.push_back(user);
      } else {
        MarkDecision(*user, Decision::kOffload);
      }
    }
  }

  Module& module_;
  absl::Span<const Lineage* const> lineages_;
  absl::flat_hash_set<const Instruction*> continuations_;
  absl::flat_hash_set<const Instruction*> streamed_;
  absl::flat_hash_set<std::pair<const Instruction*, int64_t>> exits_;
  absl::flat_hash_set<const Instruction*> is_exit_tuple_;
  Instructions exit_tuples_;
  Instructions for_cpu_;
  Instructions idle_copies_;  // The user's own transfers, whose two sides are now on the host.
};

}  // namespace

void Park(Module& module, absl::Span<const Lineage* const> lineages) {
  if (!lineages.empty()) Parker(module, lineages).Run();
}

}  // namespace ferry
