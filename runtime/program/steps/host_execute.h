// The two steps of a host call.
#pragma once

#include <memory>
#include <string>

#include "ferry/runtime/program/host_call.h"
#include "ferry/runtime/program/program.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

// Stages the device arguments, and then hands the program to a worker thread, which runs it and
// sends the device results back. The launching thread waits for none of that.
class HostExecuteStartThunk final : public Thunk {
 public:
  HostExecuteStartThunk(std::string name, std::shared_ptr<const HostCall> call);

  Lane lane() const override { return Lane::kDeviceToHost; }
  StepTraits traits() const override { return {.starts = call_.get()}; }
  BufferUses Uses() const override;
  absl::Status Validate(const Program& program) const override;
  std::string Describe() const override;
  absl::Status Enqueue(const ThunkContext& context) const override;
  bool ToData(StepData& data) const override;

  const HostCall& call() const { return *call_; }

 private:
  std::shared_ptr<const HostCall> call_;
};

// Blocks the launching thread until the program has run, and returns its error. Later steps that
// use a device result wait for its copy on their own lanes.
class HostExecuteDoneThunk final : public Thunk {
 public:
  HostExecuteDoneThunk(std::string name, std::shared_ptr<const HostCall> call);

  Lane lane() const override { return Lane::kHostCompute; }
  StepTraits traits() const override { return {.finishes = call_.get()}; }
  BufferUses Uses() const override;
  absl::Status Validate(const Program& /*program*/) const override { return absl::OkStatus(); }
  std::string Describe() const override;
  absl::Status Enqueue(const ThunkContext& context) const override;
  bool ToData(StepData& data) const override;

  const HostCall& call() const { return *call_; }

 private:
  std::shared_ptr<const HostCall> call_;
};

struct HostStartStep {
  std::shared_ptr<const HostCall> call;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

struct HostDoneStep {
  std::shared_ptr<const HostCall> call;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

}  // namespace ferry
