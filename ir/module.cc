#include "ferry/ir/module.h"

#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace ferry {
namespace {

bool AnyCall(const Instruction& /*caller*/) { return true; }

bool IsControlFlow(const Instruction& caller) {
  return caller.Is(Opcode::kWhile) || caller.Is(Opcode::kConditional) || caller.Is(Opcode::kCall);
}

// What `roots` reach through the callers that `follow` accepts, callees first.
std::vector<Computation*> CalleesFirst(const std::vector<Computation*>& roots,
                                       bool (*follow)(const Instruction&)) {
  struct Visit {
    Computation* computation;
    bool expanded = false;
  };
  std::vector<Computation*> order;
  absl::flat_hash_set<const Computation*> seen;
  std::vector<Visit> stack;
  for (Computation* root : std::views::reverse(roots)) stack.push_back({root});
  while (!stack.empty()) {
    const Visit visit = stack.back();
    stack.pop_back();
    if (visit.expanded) order.push_back(visit.computation);
    if (!seen.insert(visit.computation).second) continue;
    stack.push_back({visit.computation, /*expanded=*/true});
    const Instructions instructions = visit.computation->Callers();
    for (const Instruction* caller : std::views::reverse(instructions)) {
      if (!follow(*caller)) continue;
      for (Computation* callee : std::views::reverse(caller->callees())) stack.push_back({callee});
    }
  }
  return order;
}

Computation* CloneSharingCallees(const Computation& original, Module& into) {
  Computation* clone = into.AddComputation(original.name());
  clone->set_execution_thread(original.execution_thread());
  for (const Instruction* parameter : original.parameters()) clone->AddClone(*parameter, {});
  clone->set_root(clone->AddInlined(original, clone->parameters()));
  return clone;
}

}  // namespace

Module::Module(std::string name)
    : header_{.name = std::move(name)}, stack_frames_(std::make_shared<StackFrameTables>()) {}

Module::~Module() = default;

Module& Module::operator=(Module&& other) noexcept {
  header_ = std::move(other.header_);
  computations_ = std::move(other.computations_);
  entry_ = std::exchange(other.entry_, nullptr);
  names_ = std::move(other.names_);
  next_instruction_id_ = other.next_instruction_id_;
  source_ = std::move(other.source_);
  stack_frames_ = std::move(other.stack_frames_);
  warnings_ = std::move(other.warnings_);
  for (const auto& computation : computations_) computation->module_ = this;
  return *this;
}

void Module::SetEntry(Computation* entry) {
  entry_ = entry;
  header_.parameter_shapes.clear();
  for (const Instruction* parameter : entry->parameters()) {
    header_.parameter_shapes.push_back(parameter->shape());
  }
  header_.result_shape = entry->root()->shape();
}

Computation* Module::AddComputation(std::string_view name) {
  return computations_.emplace_back(new Computation(this, names_.Claim(name))).get();
}

Computation* Module::AddClone(const Computation& original) {
  if (&original.module() == this) return CloneSharingCallees(original, *this);
  absl::flat_hash_map<const Computation*, Computation*> clones;
  for (const Computation* next : CalleesFirst({const_cast<Computation*>(&original)}, AnyCall)) {
    Computation* clone = CloneSharingCallees(*next, *this);
    for (Instruction* instruction : clone->instructions()) {
      std::vector<Computation*> callees = instruction->callees();
      for (Computation*& callee : callees) callee = clones.at(callee);
      instruction->SetCallees(std::move(callees));
    }
    clones[next] = clone;
  }
  return clones.at(&original);
}

bool Module::RemoveUnreachableComputations() {
  const std::vector<Computation*> reached = CalleesFirst({entry_}, AnyCall);
  const absl::flat_hash_set<const Computation*> keep(reached.begin(), reached.end());
  return std::erase_if(computations_, [&](const auto& it) { return !keep.contains(it.get()); }) > 0;
}

std::vector<Computation*> Module::computations() const {
  std::vector<Computation*> roots;
  for (const auto& computation : computations_) {
    if (computation.get() != entry_) roots.push_back(computation.get());
  }
  if (entry_ != nullptr) roots.push_back(entry_);
  return CalleesFirst(roots, AnyCall);
}

std::vector<Computation*> Module::ControlFlowComputations() const {
  return CalleesFirst({entry_}, IsControlFlow);
}

Instructions Module::PostOrder() const {
  Instructions all;
  for (const Computation* computation : computations()) {
    const Instructions order = computation->PostOrder();
    all.insert(all.end(), order.begin(), order.end());
  }
  return all;
}

std::unique_ptr<Module> Module::Extract(const Computation& computation) const {
  auto module = std::make_unique<Module>(computation.name());
  module->source_ = source_;
  module->stack_frames_ = stack_frames_;
  module->SetEntry(module->AddClone(computation));
  return module;
}

std::unique_ptr<Module> Module::Clone() const {
  std::unique_ptr<Module> clone = Extract(*entry_);
  clone->header_ = header_;
  clone->warnings_ = warnings_;
  return clone;
}

void Module::Compact() {
  for (const auto& computation : computations_) computation->Compact();
}

void Module::set_stack_frames(StackFrameTables tables) {
  stack_frames_ = std::make_shared<const StackFrameTables>(std::move(tables));
}

}  // namespace ferry
