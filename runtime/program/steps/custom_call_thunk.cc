#include "ferry/runtime/program/steps/custom_call_thunk.h"

#include <memory>
#include <utility>

#include "ferry/runtime/device/custom_call_registry.h"
#include "ferry/runtime/program/program.h"
#include "ferry/runtime/program/steps/steps.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

std::vector<CustomCall::Array> Resolve(const std::vector<CustomCallThunk::Array>& arrays,
                                       const ThunkContext& context) {
  std::vector<CustomCall::Array> resolved;
  resolved.reserve(arrays.size());
  for (const auto& [shape, slice] : arrays) resolved.push_back({shape, context[slice]});
  return resolved;
}

}  // namespace

CustomCallThunk::CustomCallThunk(std::string name, Call call)
    : Thunk(std::move(name)), call_(std::move(call)) {
  static const auto outside_world = std::make_shared<const Resource>();
  if (call_.has_side_effect) AddResourceUse({outside_world, /*writes=*/true});
}

BufferUses CustomCallThunk::Uses() const {
  BufferUses uses;
  for (const Array& operand : call_.operands) uses.push_back(Reads(operand.slice));
  for (const Array& result : call_.results) uses.push_back(Writes(result.slice));
  return uses;
}

absl::Status CustomCallThunk::Validate(const Program& program) const {
  for (const auto* arrays : {&call_.operands, &call_.results}) {
    for (const auto& [shape, slice] : *arrays) {
      FERRY_RETURN_IF_ERROR(CheckSpace(program, {slice, shape.space()}));
    }
  }
  return absl::OkStatus();
}

std::string CustomCallThunk::Describe() const { return Cat("custom-call ", call_.target); }

absl::Status CustomCallThunk::Initialize(Device& device) const {
  return FindCustomCall(call_.target, device.description().platform).status();
}

absl::Status CustomCallThunk::Enqueue(const ThunkContext& context) const {
  Device& device = context.stream.device();
  FERRY_ASSIGN_OR_RETURN(const CustomCallHandler* handler,
                         FindCustomCall(call_.target, device.description().platform));
  FERRY_RETURN_IF_ERROR(device.MakeCurrent());
  return (*handler)({context.stream, Resolve(call_.operands, context),
                     Resolve(call_.results, context), call_.config});
}

bool CustomCallThunk::ToData(StepData& data) const { return data.Set(CustomCallStep{call_}); }

std::unique_ptr<Thunk> CustomCallStep::ToThunk(const StepFrame& frame) const {
  return std::make_unique<CustomCallThunk>(frame.name, call);
}

}  // namespace ferry
