#include "ferry/passes/placement/report_host_compute.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/placement/roles.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr int64_t kMaxWarnings = 100;

using InstructionSet = absl::flat_hash_set<const Instruction*>;

bool DoesWork(const Instruction* instruction) {
  return instruction->is_host_compute() && !IsReshapeLike(*instruction);
}

int64_t HostBytes(const Instruction* value) {
  return value->shape().on_host() ? value->shape().byte_size() : -1;
}

const Instruction* LargestHostOperand(const Instruction* instruction) {
  return std::ranges::max(instruction->operands(), {}, HostBytes);
}

std::string DescribeHostUse(const Instruction* instruction) {
  const Instruction* operand = LargestHostOperand(instruction);
  // The user knows a value by the name that it had before placement copied it.
  if (operand->Is(Opcode::kCopy) && TransferDirection(*operand)) operand = operand->operand(0);
  const std::string line = UserSourceLine(*instruction);
  return Cat(Spelling(instruction->opcode()), " '", instruction->name(), "'",
             line.empty() ? "" : Cat(" (", line, ")"), " reads '", operand->name(), "' (",
             FormatByteSize(operand->shape().byte_size()), ") in host memory");
}

// Takes out of `remaining` all that is connected to `start`, and returns those that do work.
Instructions TakeRegion(Instruction* start, InstructionSet& remaining) {
  Instructions region;
  Instructions pending = {start};
  while (!pending.empty()) {
    Instruction* next = pending.back();
    pending.pop_back();
    if (remaining.erase(next) == 0) continue;
    if (DoesWork(next)) region.push_back(next);
    pending.insert(pending.end(), next->operands().begin(), next->operands().end());
    pending.insert(pending.end(), next->users().begin(), next->users().end());
  }
  return region;
}

void WarnOfRegions(InstructionSpan marked) {
  InstructionSet remaining(marked.begin(), marked.end());
  for (const Instruction* instruction : marked) {
    for (const Instruction* user : instruction->users()) {
      if (user->Is(Opcode::kGetTupleElement)) remaining.insert(user);
    }
  }
  int64_t warnings = 0;
  for (Instruction* start : marked) {
    const Instructions region = TakeRegion(start, remaining);
    if (region.empty()) continue;
    if (++warnings > kMaxWarnings) {
      return WarnAt(*start, Cat("more than ", kMaxWarnings,
                                " regions run as host compute; the rest are not listed"));
    }
    const Instruction* heaviest = std::ranges::max(region, {}, [](const Instruction* it) {
      return std::pair(HostBytes(LargestHostOperand(it)), -it->id());
    });
    WarnAt(
        *heaviest,
        Cat(DescribeHostUse(heaviest), ", so it runs as host compute on the CPU",
            region.size() == 1 ? "" : Cat(", with ", region.size() - 1, " more connected to it")));
  }
}

}  // namespace

absl::Status ReportHostCompute(InstructionSpan marked, const CompileOptions& options) {
  if (options.automatic_host_compute) {
    WarnOfRegions(marked);
    return absl::OkStatus();
  }
  for (const Instruction* instruction : marked) {
    const bool exempt = instruction->Is(Opcode::kCopy) && options.allow_host_to_host_copy;
    if (exempt || !DoesWork(instruction)) continue;
    return ErrorAt(*instruction,
                   Cat(DescribeHostUse(instruction), ", but automatic host compute is off"));
  }
  return absl::OkStatus();
}

}  // namespace ferry
