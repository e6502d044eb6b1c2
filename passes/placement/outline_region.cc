#include "ferry/passes/placement/outline_region.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ferry/ir/builder.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/placement/annotations.h"
#include "ferry/passes/placement/roles.h"
#include "ferry/passes/simplify/dce.h"
#include "ferry/passes/simplify/inline_calls.h"
#include "ferry/passes/simplify/simplify_tuples.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

constexpr std::string_view kProgramName = "host_compute";

// The CPU has one memory and one thread of control.
void ForgetPlacement(Module& program) {
  for (Computation* computation : program.computations()) computation->set_execution_thread("main");
  for (Instruction* instruction : program.PostOrder()) {
    instruction->set_host_compute(false);
    instruction->mutable_shape().set_space(MemorySpace::kDevice);
    if (instruction->Is(Opcode::kAsyncStart)) {
      instruction->attrs<AsyncAttrs>().thread = "main";
    } else if (IsMoveAnnotation(*instruction) || IsDeviceHint(*instruction)) {
      Bypass(instruction);
    } else if (instruction->IsCustomCall(kHostExecute)) {
      instruction->parent()->Replace(
          instruction, Builder(instruction)
                           .Op(Opcode::kCall, instruction->shape(), instruction->operands(),
                               NoAttrs{}, instruction->callees()));
    }
  }
}

Instruction* NewToken(Builder& builder) {
  return builder.Op(Opcode::kAfterAll, Shape::Token(), {});
}

// Builds the region's program in a module of its own, where the ordinary passes can tidy it.
class Outliner {
 public:
  Outliner(const Instructions& region, const HostRegions& all)
      : region_(region), all_(all), outside_(region.front()) {}

  absl::Status Run() && {
    for (Instruction* member : region_) Clone(member);
    const bool has_side_effect = std::ranges::any_of(region_, &Instruction::HasSideEffect);
    Disconnect();
    const Instructions exported = Exported();
    if (!exported.empty() || has_side_effect) {
      const Shape shape = SetResults(exported);
      FERRY_RETURN_IF_ERROR(Tidy());
      Computation* callee = outside_.computation()->module().AddClone(*body_);
      Instruction* call =
          outside_.Op(Opcode::kCustomCall, shape, arguments_,
                      CustomCallAttrs{std::string(kHostExecute), has_side_effect}, {callee});
      KeepOrder(call);
      Redirect(exported, call);
    }
    for (Instruction* member : region_) member->parent()->Remove(member);
    return absl::OkStatus();
  }

 private:
  // Clones `member`, and before it those of its inputs that are repeated.
  void Clone(Instruction* member) {
    Instructions pending = {member};
    while (!pending.empty()) {
      Instruction* next = pending.back();
      const size_t waiting = pending.size();
      for (Instruction* operand : next->operands()) {
        if (clones_.contains(operand)) continue;
        all_.repeated.contains(operand) ? pending.push_back(operand) : Import(operand);
      }
      if (pending.size() > waiting) continue;
      pending.pop_back();
      if (clones_.contains(next)) continue;
      Instruction* clone = CloneAlone(*next);
      clones_[next] = clone;
      if (next != member) repeated_.push_back(next);
    }
  }

  Instruction* CloneAlone(const Instruction& original) {
    Instructions operands;
    for (const Instruction* operand : original.operands()) operands.push_back(clones_.at(operand));
    if (original.Is(Opcode::kCopy) && TransferDirection(original) &&
        original.shape().layout().minor_to_major == operands[0]->shape().layout().minor_to_major) {
      return operands[0];
    }
    Instruction* clone = body_->AddClone(original, operands);
    std::vector<Computation*> callees = original.callees();
    for (Computation*& callee : callees) callee = program_.AddClone(*callee);
    clone->SetCallees(std::move(callees));
    return clone;
  }

  void Import(Instruction* value) {
    Builder inside(body_, value);
    Instructions leaves = outside_.Leaves(value);
    for (Instruction*& leaf : leaves) {
      if (leaf->shape().is_token()) {
        predecessors_.push_back(std::exchange(leaf, NewToken(inside)));
      } else {
        arguments_.push_back(leaf);
        leaf = inside.Parameter(leaf->shape(), leaf->name());
      }
    }
    clones_[value] = inside.Nest(value->shape(), leaves);
  }

  // Leaves the members with only those users that are outside the region.
  void Disconnect() {
    for (Instruction* member : region_) member->SetOperands({});
    for (Instruction* original : std::views::reverse(repeated_)) {
      if (original->users().empty() && !original->is_root()) original->parent()->Remove(original);
    }
  }

  Instructions Exported() const {
    Instructions exported = region_;
    std::erase_if(exported,
                  [](const Instruction* it) { return it->users().empty() && !it->is_root(); });
    return exported;
  }

  // What only later regions read has no business on the device.
  bool StaysOnHost(const Instruction& member) const {
    return !member.is_root() && std::ranges::all_of(member.users(), [&](const Instruction* user) {
      return RoleOf(*user) == Role::kHostCall;
    });
  }

  // Returns the shape of the call.
  Shape SetResults(const Instructions& exported) {
    Builder inside(body_, region_.front());
    Instructions results;
    std::vector<Shape> shapes;
    for (const Instruction* member : exported) {
      const Shape whole =
          StaysOnHost(*member) ? member->shape().WithSpace(MemorySpace::kHost) : member->shape();
      for (const ShapeIndex& index : whole.LeafIndices()) {
        if (whole.at(index).is_token()) continue;
        results.push_back(inside.Part(clones_.at(member), index));
        shapes.push_back(whole.at(index));
      }
    }
    body_->set_root(results.size() == 1 ? results[0] : inside.Tuple(results));
    return shapes.size() == 1 ? shapes[0] : Shape::Tuple(std::move(shapes));
  }

  absl::Status Tidy() {
    program_.SetEntry(body_);
    ForgetPlacement(program_);
    FERRY_RETURN_IF_ERROR(InlineCalls(program_).status());
    FERRY_RETURN_IF_ERROR(SimplifyTuples(program_).status());
    FERRY_RETURN_IF_ERROR(EliminateDeadCode(program_).status());
    for (int64_t i = std::ssize(arguments_) - 1; i >= 0; --i) {
      Instruction* parameter = body_->parameter(i);
      if (!parameter->users().empty() || parameter->is_root()) continue;
      body_->Remove(parameter);
      arguments_.erase(arguments_.begin() + i);
    }
    return absl::OkStatus();
  }

  // Control edges never join two members of one region.
  void KeepOrder(Instruction* call) {
    for (Instruction* token : predecessors_) call->AddControlPredecessor(token);
    for (Instruction* member : region_) {
      for (Instruction* earlier : member->control_predecessors())
        call->AddControlPredecessor(earlier);
      for (Instruction* later : member->control_successors()) later->AddControlPredecessor(call);
      member->DropControlDependencies();
    }
  }

  void Redirect(const Instructions& exported, Instruction* call) {
    const Instructions results = outside_.Leaves(call);
    auto result = results.begin();
    for (Instruction* member : exported) {
      Instructions leaves;
      for (const Shape& leaf : member->shape().Leaves()) {
        leaves.push_back(leaf.is_token() ? NewToken(outside_) : *result++);
        if (leaf.is_token()) leaves.back()->AddControlPredecessor(call);
      }
      member->ReplaceAllUsesWith(outside_.Nest(member->shape(), leaves));
    }
  }

  const Instructions& region_;
  const HostRegions& all_;
  Builder outside_;
  Module program_{std::string(kProgramName)};
  Computation* body_ = program_.AddComputation(kProgramName);
  absl::flat_hash_map<const Instruction*, Instruction*> clones_;
  Instructions repeated_;  // Operands before users.
  Instructions arguments_;
  Instructions predecessors_;  // Tokens, which order the call and carry nothing.
};

}  // namespace

absl::Status OutlineRegion(const Instructions& region, const HostRegions& all) {
  return Outliner(region, all).Run();
}

}  // namespace ferry
