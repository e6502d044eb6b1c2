#pragma once

#include <string>
#include <vector>

#include "ferry/runtime/device/kernel.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

// Launches kernels of the program in turn, each with the address of every argument's slice.
// A result that is updated in place is two arguments: the operand is read, the result written.
class KernelThunk final : public Thunk {
 public:
  KernelThunk(std::string name, std::vector<KernelLaunch> launches, BufferUses arguments);

  BufferUses Uses() const override { return arguments_; }
  StepTraits traits() const override { return {.launches = launches_}; }
  absl::Status Validate(const Program& program) const override;
  std::string Describe() const override;
  absl::Status Enqueue(const ThunkContext& context) const override;
  bool ToData(StepData& data) const override;

  const std::vector<KernelLaunch>& launches() const { return launches_; }

 private:
  std::vector<KernelLaunch> launches_;
  BufferUses arguments_;
};

struct KernelStep {
  std::vector<KernelLaunch> launches;
  BufferUses arguments;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

}  // namespace ferry
