#include "ferry/passes/simplify/inline_calls.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ferry/ir/builder.h"
#include "ferry/ir/call_trees.h"
#include "ferry/passes/rewriting/substitution.h"

namespace ferry {
namespace {

// Whether the callees run as steps of their own, and so get a copy for each caller.
bool OwnsCallees(const Instruction& caller) {
  return caller.Is(Opcode::kWhile) || caller.Is(Opcode::kConditional) || caller.Is(Opcode::kCall) ||
         caller.Is(Opcode::kFusion) || caller.Is(Opcode::kAsyncStart);
}

// A start becomes the tuple that its shape describes, with the finished result in it.
Instruction* FinishedStart(Builder& b, Instruction* first, Instruction* second) {
  return b.Tuple({first, second, b.Integer(0, ElementType::kU32)});
}

Instruction* InlineAsyncStart(const Instruction& start) {
  const auto& async = start.attrs<AsyncAttrs>();
  if (async.thread == "host" || start.is_host_compute()) return nullptr;
  Instruction* result = InlineBefore(start, *start.callee(), start.operands());
  if (start.callee()->root()->Is(Opcode::kCustomCall) && !async.aliases.empty() &&
      result->operands() == start.operands()) {
    result->attrs<CustomCallAttrs>().aliases = async.aliases;
  }
  Builder b(&start);
  return FinishedStart(b, b.Tuple(start.operands()), result);
}

Instruction* InlineCall(const Instruction& call) {
  if (!call.is_host_compute()) return InlineBefore(call, *call.callee(), call.operands());
  if (call.Is(Opcode::kCall)) return nullptr;
  Instruction* host_call =
      Builder(&call).Op(Opcode::kCall, call.shape(), call.operands(), NoAttrs{}, call.callees());
  host_call->set_host_compute(true);
  return host_call;
}

// Operands are inlined first, so a start that is still there is host compute.
bool FollowsHostStart(const Instruction& step) {
  return step.operand(0)->Is(Opcode::kAsyncStart) || step.operand(0)->Is(Opcode::kAsyncUpdate);
}

// Null if the instruction stays.
Instruction* Inline(const Instruction& instruction) {
  Builder b(&instruction);
  switch (instruction.opcode()) {
    case Opcode::kCall:
    case Opcode::kFusion:
      return InlineCall(instruction);
    case Opcode::kAsyncStart:
      return InlineAsyncStart(instruction);
    case Opcode::kAsyncUpdate:
      return FollowsHostStart(instruction) ? nullptr : instruction.operand(0);
    case Opcode::kAsyncDone:
      return FollowsHostStart(instruction) ? nullptr : b.Part(instruction.operand(0), {1});
    case Opcode::kCopyStart:
      return FinishedStart(
          b, b.Op(Opcode::kCopy, instruction.shape().element(0), instruction.operands()),
          instruction.operand(0));
    case Opcode::kCopyDone:
      return b.Part(instruction.operand(0), {0});
    default:
      return nullptr;
  }
}

// Inlining callees first would repeat a callee for each path to it, and there may be millions. So
// trees of calls are opened from the top, and equal calls only once.
bool InlineSharedTrees(Module& module) {
  const CallTrees trees(module);
  const auto is_tree_call = [&](const Instruction* it) { return trees.IsTreeCall(*it); };
  std::vector<Computation*> pending = {module.entry()};
  absl::flat_hash_set<const Computation*> seen;
  bool changed = false;
  while (!trees.empty() && !pending.empty()) {
    Computation* computation = pending.back();
    pending.pop_back();
    absl::flat_hash_map<std::pair<const Computation*, Instructions>, Instruction*> results;
    for (Instructions calls = computation->Callers(); std::ranges::any_of(calls, is_tree_call);
         calls = computation->Callers()) {
      for (Instruction* call : computation->PostOrder()) {
        if (!is_tree_call(call)) continue;
        Instruction*& result = results[{call->callee(), call->operands()}];
        // The result may itself be a call, which a later round replaces. As the operand of a tuple
        // it is then updated.
        if (result == nullptr) {
          result = Builder(call).Tuple({InlineBefore(*call, *call->callee(), call->operands())});
        }
        Substitute(call, result->operand(0));
        changed = true;
      }
    }
    for (const auto& [call, holder] : results) computation->Remove(holder);
    for (const Instruction* caller : computation->Callers()) {
      for (Computation* callee : caller->callees()) {
        if (seen.insert(callee).second) pending.push_back(callee);
      }
    }
  }
  if (changed) module.RemoveUnreachableComputations();
  return changed;
}

bool UnshareComputations(Module& module) {
  bool changed = false;
  absl::flat_hash_map<const Computation*, bool> is_owned;
  std::vector<Computation*> pending = {module.entry()};
  while (!pending.empty()) {
    const Instructions instructions = pending.back()->instructions();
    pending.pop_back();
    for (Instruction* caller : instructions) {
      std::vector<Computation*> callees = caller->callees();
      for (Computation*& callee : callees) {
        if (const auto seen = is_owned.find(callee); seen != is_owned.end()) {
          if (!seen->second && !OwnsCallees(*caller)) continue;
          callee = module.AddClone(*callee);
          changed = true;
        }
        is_owned[callee] = OwnsCallees(*caller);
        pending.push_back(callee);
      }
      caller->SetCallees(std::move(callees));
    }
  }
  return changed;
}

}  // namespace

absl::StatusOr<bool> UnshareCallees(Module& module) {
  const bool removed = module.RemoveUnreachableComputations();
  return UnshareComputations(module) || removed;
}

absl::StatusOr<bool> InlineCalls(Module& module) {
  bool changed = module.RemoveUnreachableComputations();
  changed |= InlineSharedTrees(module);
  for (Instruction* instruction : module.PostOrder()) {
    if (Instruction* inlined = Inline(*instruction)) {
      Substitute(instruction, inlined);
      changed = true;
    }
  }
  changed |= UnshareComputations(module);
  module.RemoveUnreachableComputations();
  return changed;
}

}  // namespace ferry
