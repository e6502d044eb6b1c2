#include "ferry/passes/analysis/decisions.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "ferry/passes/analysis/dependencies.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// In the order of Decision.
constexpr std::array<std::string_view, 2> kPrefixes = {"recompute:", "offload:"};

// These may have effects, or a cost that is not known. A barrier is the user's own wish about what
// is computed when.
constexpr std::array kUnrepeatable = {
    Opcode::kParameter,  Opcode::kWhile,     Opcode::kCall,       Opcode::kConditional,
    Opcode::kCustomCall, Opcode::kAfterAll,  Opcode::kOptBarrier, Opcode::kAsyncStart,
    Opcode::kAsyncDone,  Opcode::kCopyStart, Opcode::kCopyDone,   Opcode::kAddDependency};

}  // namespace

void MarkDecision(Instruction& instruction, Decision decision) {
  Metadata metadata = instruction.metadata();
  if (const std::optional<Decision> earlier = DecisionOf(instruction)) {
    metadata.op_name.erase(0, kPrefixes[static_cast<int>(*earlier)].size());
  }
  metadata.op_name = Cat(kPrefixes[static_cast<int>(decision)], metadata.op_name);
  instruction.set_metadata(std::move(metadata));
}

std::optional<Decision> DecisionOf(const Instruction& instruction) {
  for (size_t i = 0; i < kPrefixes.size(); ++i) {
    if (instruction.metadata().op_name.starts_with(kPrefixes[i])) return static_cast<Decision>(i);
  }
  return std::nullopt;
}

bool IsRepeatable(const Instruction& instruction) {
  return std::ranges::count(kUnrepeatable, instruction.opcode()) == 0 &&
         !instruction.HasSideEffect() && !HasControlEdges(instruction);
}

}  // namespace ferry
