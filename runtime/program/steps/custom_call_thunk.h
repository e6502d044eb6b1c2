#pragma once

#include <string>
#include <vector>

#include "ferry/ir/shape.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

// Calls the handler that device/custom_call_registry.h has for the target and the platform.
class CustomCallThunk final : public Thunk {
 public:
  struct Array {
    Shape shape;  // With its space.
    Slice slice;
  };
  struct Call {
    std::string target;
    std::string config;
    std::vector<Array> operands;
    std::vector<Array> results;
    bool has_side_effect = false;  // Such calls run in the program's order.
  };

  CustomCallThunk(std::string name, Call call);

  BufferUses Uses() const override;
  StepTraits traits() const override {
    return {.calls_embedder = true, .has_side_effect = call_.has_side_effect};
  }
  absl::Status Validate(const Program& program) const override;
  std::string Describe() const override;
  absl::Status Initialize(Device& device) const override;
  absl::Status Enqueue(const ThunkContext& context) const override;
  bool ToData(StepData& data) const override;

  const Call& call() const { return call_; }

 private:
  Call call_;
};

struct CustomCallStep {
  CustomCallThunk::Call call;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

}  // namespace ferry
