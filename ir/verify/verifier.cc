// The rules about a module's structure. Those about each operation are in rules.h.

#include "ferry/ir/verifier.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ferry/ir/call_trees.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/ir/limits.h"
#include "ferry/ir/verify/expect.h"
#include "ferry/ir/verify/rules.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Counting distinct calls stops here, so that a module that is too large is refused quickly.
constexpr int64_t kMaxSharedCalls = 100'000;

// What a computation amounts to together with all that it calls.
struct Extent {
  int64_t call_depth = 1;
  int64_t instructions = 0;
};

class GraphVerifier {
 public:
  explicit GraphVerifier(const Module& module) : module_(module) {}

  absl::Status Run() {
    // Callees come first, so one that has no extent yet is part of a cycle.
    for (const Computation* computation : module_.computations()) {
      FERRY_RETURN_IF_ERROR(CheckIsComplete(*computation));
      Extent extent;
      for (const Instruction* instruction : computation->PostOrder()) {
        FERRY_RETURN_IF_ERROR(CheckInputsComeFirst(*instruction));
        FERRY_RETURN_IF_ERROR(AddCallees(*instruction, extent));
        FERRY_RETURN_IF_ERROR(CheckInstruction(*instruction));
      }
      if (extent.instructions > kMaxInlinedInstructions) {
        FERRY_ASSIGN_OR_RETURN(extent.instructions, CountSharingCalls(*computation));
      }
      extents_[computation] = extent;
    }
    return absl::OkStatus();
  }

 private:
  absl::Status CheckIsComplete(const Computation& computation) const {
    const auto fail = [&](std::string_view fault) {
      return ErrorAtHeader(module_, Cat("the computation '", computation.name(), "' ", fault));
    };
    if (&computation.module() != &module_) return fail("belongs to another module");
    if (computation.root() == nullptr || computation.root()->removed() ||
        computation.root()->parent() != &computation) {
      return fail("has no root of its own");
    }
    const Instructions& parameters = computation.parameters();
    if (const auto gap = std::ranges::find(parameters, nullptr); gap != parameters.end()) {
      return fail(Cat("has no parameter ", gap - parameters.begin()));
    }
    for (const Instruction* instruction : computation.instructions()) {
      for (const Instruction* predecessor : instruction->control_predecessors()) {
        if (predecessor->parent() == &computation) continue;
        return ErrorAt(*instruction, Cat("the control predecessor '", predecessor->name(),
                                         "' is in another computation"));
      }
    }
    return absl::OkStatus();
  }

  absl::Status CheckInputsComeFirst(const Instruction& instruction) {
    for (const auto* inputs : {&instruction.operands(), &instruction.control_predecessors()}) {
      for (const Instruction* input : *inputs) {
        if (input->id() < std::ssize(visited_) && visited_[input->id()]) continue;
        return ErrorAt(instruction, Cat("'", instruction.name(), "' depends on itself through '",
                                        input->name(), "'"));
      }
    }
    if (instruction.id() >= std::ssize(visited_)) visited_.resize(2 * instruction.id() + 1);
    visited_[instruction.id()] = true;
    return absl::OkStatus();
  }

  absl::Status AddCallees(const Instruction& instruction, Extent& extent) const {
    ++extent.instructions;
    for (const Computation* callee : instruction.callees()) {
      if (callee == module_.entry()) {
        return ErrorAt(instruction, Cat("'", instruction.name(), "' calls the entry computation"));
      }
      const auto found = extents_.find(callee);
      if (found == extents_.end()) {
        return ErrorAt(instruction, Cat("the call of '", callee->name(), "' is recursive"));
      }
      extent.call_depth = std::max(extent.call_depth, found->second.call_depth + 1);
      extent.instructions += found->second.instructions;
    }
    if (extent.call_depth > kMaxCallDepth) {
      return ErrorAt(instruction, Cat("calls nest deeper than the limit of ", kMaxCallDepth));
    }
    return absl::OkStatus();
  }

  // A value, as the inlined call that it is in and its instruction's id.
  using Value = std::pair<int64_t, int64_t>;
  using DistinctCalls = absl::flat_hash_set<std::pair<const Computation*, std::vector<Value>>>;

  // The instructions after inlining, with equal calls counted once. See ir/call_trees.h.
  absl::StatusOr<int64_t> CountSharingCalls(const Computation& computation) {
    if (!trees_) trees_.emplace(module_);
    DistinctCalls calls;
    int64_t count = 0;
    for (const Instruction* instruction : computation.PostOrder()) {
      AddInlined(*instruction, /*frame=*/0, {}, calls, count);
      if (count > kMaxInlinedInstructions || calls_opened_ > kMaxSharedCalls) {
        return ErrorAt(*instruction,
                       Cat("with its calls inlined, this computation exceeds the limit of ",
                           kMaxInlinedInstructions, " instructions"));
      }
    }
    return count;
  }

  void AddInlined(const Instruction& instruction, int64_t frame, absl::Span<const Value> arguments,
                  DistinctCalls& calls, int64_t& count) {
    ++count;
    if (!trees_->IsTreeCall(instruction) || calls_opened_ > kMaxSharedCalls) {
      for (const Computation* callee : instruction.callees()) {
        count += extents_.at(callee).instructions;
      }
      return;
    }
    std::vector<Value> operands;
    for (const Instruction* operand : instruction.operands()) {
      const bool is_passed_on = frame > 0 && operand->Is(Opcode::kParameter);
      operands.push_back(is_passed_on ? arguments[operand->parameter_number()]
                                      : Value(frame, operand->id()));
    }
    if (!calls.emplace(instruction.callee(), operands).second) return;
    const int64_t inner_frame = ++calls_opened_;
    for (const Instruction* inner : instruction.callee()->instructions()) {
      if (count <= kMaxInlinedInstructions) AddInlined(*inner, inner_frame, operands, calls, count);
    }
  }

  const Module& module_;
  std::vector<bool> visited_;  // By id.
  absl::flat_hash_map<const Computation*, Extent> extents_;
  std::optional<CallTrees> trees_;
  int64_t calls_opened_ = 0;
};

absl::Status CheckDeclared(const Instruction& instruction, const Shape& declared) {
  if (SameIgnoringLayout(instruction.shape(), declared)) return absl::OkStatus();
  return ErrorAt(instruction,
                 Cat("'", instruction.name(), "' is ", Text(instruction.shape()), ", expected ",
                     Text(declared), " as in entry_computation_layout"));
}

absl::Status CheckEntryShapes(const Module& module) {
  const std::vector<Shape>& declared = module.header().parameter_shapes;
  const Instructions& parameters = module.entry()->parameters();
  if (parameters.size() != declared.size()) {
    return ErrorAtHeader(module, Cat("the entry has ", parameters.size(), " parameters, expected ",
                                     declared.size(), " as in entry_computation_layout"));
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    FERRY_RETURN_IF_ERROR(CheckDeclared(*parameters[i], declared[i]));
  }
  return CheckDeclared(*module.entry()->root(), module.header().result_shape);
}

absl::Status CheckAliases(const Module& module) {
  const ModuleHeader& header = module.header();
  absl::flat_hash_set<const Shape*> aliased;
  for (const InputOutputAlias& alias : header.aliases) {
    const auto fail = [&](std::string_view fault) {
      return ErrorAtHeader(module, Cat("input_output_alias pairs output ", Text(alias.output),
                                       " with ", Text(alias.parameter_index), " of parameter ",
                                       alias.parameter, ", but ", fault));
    };
    if (alias.parameter < 0 || alias.parameter >= std::ssize(header.parameter_shapes)) {
      return fail(Cat("there are ", header.parameter_shapes.size(), " parameters"));
    }
    const Shape* output = FindPart(header.result_shape, alias.output);
    const Shape* input = FindPart(header.parameter_shapes[alias.parameter], alias.parameter_index);
    if (output == nullptr || output->is_tuple()) return fail("the result has no such array");
    if (input == nullptr || input->is_tuple()) return fail("the parameter has no such array");
    if (output->byte_size() != input->byte_size()) {
      return fail(Cat(Text(*output), " and ", Text(*input), " differ in size"));
    }
    if (!aliased.insert(output).second || !aliased.insert(input).second) {
      return fail("one of them is already paired");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Verify(const Module& module) {
  if (module.entry() == nullptr) {
    return ErrorAtHeader(module, "the module has no entry computation");
  }
  FERRY_RETURN_IF_ERROR(GraphVerifier(module).Run());
  FERRY_RETURN_IF_ERROR(CheckEntryShapes(module));
  return CheckAliases(module);
}

}  // namespace ferry
