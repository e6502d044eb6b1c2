#pragma once

#include <string>

#include "ferry/ir/collective_descriptor.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

// One device's part in a collective. These keep the program's order, even when shuffled, since
// every device has to take them in the same one.
class CollectiveThunk final : public Thunk {
 public:
  CollectiveThunk(std::string name, CollectiveDescriptor collective, Slice input, Slice output);

  // False for the step that only gives the device its own rank.
  bool exchanges() const { return collective_.kind != CollectiveDescriptor::Kind::kRank; }

  Lane lane() const override { return exchanges() ? Lane::kNetwork : Lane::kCompute; }
  BufferUses Uses() const override;
  StepTraits traits() const override { return {.collective = &collective_}; }
  absl::Status Validate(const Program& program) const override;
  std::string Describe() const override;
  absl::Status Enqueue(const ThunkContext& context) const override;
  bool ToData(StepData& data) const override;

 private:
  bool SuitsSizes(int64_t members) const;

  CollectiveDescriptor collective_;
  Slice input_;
  Slice output_;
};

struct CollectiveStep {
  CollectiveDescriptor collective;
  Slice input, output;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

}  // namespace ferry
