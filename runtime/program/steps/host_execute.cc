#include "ferry/runtime/program/steps/host_execute.h"

#include <string_view>
#include <utility>

#include "ferry/runtime/program/run_state.h"
#include "ferry/runtime/program/steps/steps.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

BufferUses UsesOfStart(const HostCall& call) {
  BufferUses uses;
  for (const HostOperand& argument : call.arguments) uses.push_back(Reads(argument.slice));
  for (const HostOperand& result : call.results) uses.push_back(Writes(result.slice));
  for (const auto* operands : {&call.arguments, &call.results}) {
    for (const HostOperand& operand : *operands) {
      if (operand.staging) uses.push_back(Scratch(*operand.staging));
    }
  }
  return uses;
}

absl::Status ValidateOperands(const Program& program, std::string_view role,
                              const std::vector<HostOperand>& operands,
                              const std::vector<Shape>& expected) {
  if (operands.size() != expected.size()) {
    return absl::InvalidArgumentError(
        Cat("has ", operands.size(), " ", role, "s, but the host program has ", expected.size()));
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    const HostOperand& operand = operands[i];
    if (!SameIgnoringLayout(operand.shape, expected[i])) {
      return absl::InvalidArgumentError(Cat(role, " ", i, " is ",
                                            operand.shape.ToStringWithoutLayout(), ", expected ",
                                            expected[i].ToStringWithoutLayout()));
    }
    const int64_t bytes = operand.shape.byte_size();
    if (operand.slice.size != bytes || operand.host_slice().size != bytes) {
      return absl::InvalidArgumentError(Cat(role, " ", i, " needs slices of ", bytes, " bytes"));
    }
    FERRY_RETURN_IF_ERROR(CheckSpace(program, {operand.host_slice(), MemorySpace::kHost}));
    if (operand.staging) {
      FERRY_RETURN_IF_ERROR(CheckSpace(program, {operand.slice, MemorySpace::kDevice}));
    }
  }
  return absl::OkStatus();
}

// The host program takes its allocations to be disjoint.
absl::Status ValidateSharing(const HostCall& call) {
  for (const Allocation& allocation : call.program->allocations) {
    if (!allocation.result) continue;
    const Slice& result = call.results[*allocation.result].host_slice();
    for (int64_t i = 0; i < std::ssize(call.arguments); ++i) {
      const Slice& argument = call.arguments[i].host_slice();
      const bool in_place = allocation.argument == i && argument == result;
      if (!in_place && Conflict(Reads(argument), Writes(result))) {
        return absl::InvalidArgumentError(Cat("result ", *allocation.result, " overlaps argument ",
                                              i, ", which is not donated to it"));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

HostExecuteStartThunk::HostExecuteStartThunk(std::string name, std::shared_ptr<const HostCall> call)
    : Thunk(std::move(name)), call_(std::move(call)) {
  AddResourceUse({call_->completion, /*writes=*/true});
}

BufferUses HostExecuteStartThunk::Uses() const { return UsesOfStart(*call_); }

absl::Status HostExecuteStartThunk::Validate(const Program& program) const {
  const Program& callee = *call_->program;
  FERRY_RETURN_IF_ERROR(
      ValidateOperands(program, "argument", call_->arguments, callee.argument_shapes));
  FERRY_RETURN_IF_ERROR(ValidateOperands(program, "result", call_->results, callee.result_shapes));
  return ValidateSharing(*call_);
}

std::string HostExecuteStartThunk::Describe() const {
  return Cat("host-execute-start ", call_->program->name);
}

absl::Status HostExecuteStartThunk::Enqueue(const ThunkContext& context) const {
  return context.run.StartHostCall(*call_, context.stream);
}

bool HostExecuteStartThunk::ToData(StepData& data) const { return data.Set(HostStartStep{call_}); }

HostExecuteDoneThunk::HostExecuteDoneThunk(std::string name, std::shared_ptr<const HostCall> call)
    : Thunk(std::move(name)), call_(std::move(call)) {
  AddResourceUse({call_->completion, /*writes=*/true});
}

// All that the start uses stays in use until here.
BufferUses HostExecuteDoneThunk::Uses() const {
  BufferUses uses = UsesOfStart(*call_);
  for (const HostOperand& result : call_->results) uses.push_back(Reads(result.slice));
  return uses;
}

std::string HostExecuteDoneThunk::Describe() const {
  return Cat("host-execute-done ", call_->program->name);
}

absl::Status HostExecuteDoneThunk::Enqueue(const ThunkContext& context) const {
  return context.run.FinishHostCall(*call_, context.stream);
}

bool HostExecuteDoneThunk::ToData(StepData& data) const { return data.Set(HostDoneStep{call_}); }

std::unique_ptr<Thunk> HostStartStep::ToThunk(const StepFrame& frame) const {
  return call && call->program ? std::make_unique<HostExecuteStartThunk>(frame.name, call)
                               : nullptr;
}

std::unique_ptr<Thunk> HostDoneStep::ToThunk(const StepFrame& frame) const {
  return call && call->program ? std::make_unique<HostExecuteDoneThunk>(frame.name, call) : nullptr;
}

}  // namespace ferry
