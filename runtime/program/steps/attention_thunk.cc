#include "ferry/runtime/program/steps/attention_thunk.h"

#include <utility>

#include "ferry/runtime/library/attention_library.h"
#include "ferry/runtime/program/steps/steps.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

class AttentionThunk final : public Thunk {
 public:
  AttentionThunk(std::string name, const AttentionDescriptor& attention,
                 const AttentionOperands<Slice>& operands, std::vector<Slice> results,
                 Slice scratch)
      : Thunk(std::move(name)),
        a_(attention),
        in_(operands),
        results_(std::move(results)),
        scratch_(scratch) {}

  BufferUses Uses() const override {
    BufferUses uses;
    for (const Slice& operand : {in_.query, in_.key, in_.value, in_.bias, in_.mask, in_.offsets,
                                 in_.output, in_.statistics, in_.output_gradient}) {
      if (operand.size > 0) uses.push_back(Reads(operand));
    }
    for (const Slice& result : results_) uses.push_back(Writes(result));
    if (scratch_.size > 0) uses.push_back(Scratch(scratch_));
    return uses;
  }

  std::string Describe() const override {
    const auto bound = [](std::optional<int64_t> it) { return it ? Cat(*it) : ""; };
    return Cat(a_.is_gradient ? "attention gradient " : "attention ", Spelling(a_.type),
               " batch=", a_.batch, " heads=", a_.heads, "/", a_.key_heads, " queries=", a_.queries,
               " keys=", a_.keys, " size=", a_.head_size, " band=[", bound(a_.band.lowest), ":",
               bound(a_.band.highest), "]");
  }

  absl::Status Initialize(Device& device) const override {
    FERRY_ASSIGN_OR_RETURN(AttentionLibrary * library, AttentionLibrary::Of(device));
    return library->Prepare(a_);
  }

  absl::Status Enqueue(const ThunkContext& context) const override {
    FERRY_ASSIGN_OR_RETURN(AttentionLibrary * library,
                           AttentionLibrary::Of(context.stream.device()));
    const auto at = [&](const Slice& slice) {
      return slice.size > 0 ? context[slice] : DeviceMemory();
    };
    AttentionBuffers buffers = {
        .operands = {at(in_.query), at(in_.key), at(in_.value), at(in_.bias), at(in_.mask),
                     at(in_.offsets), at(in_.output), at(in_.statistics), at(in_.output_gradient)},
        .scratch = at(scratch_)};
    if (a_.is_gradient) {
      buffers.query_gradient = at(results_[0]);
      buffers.key_gradient = at(results_[1]);
      buffers.value_gradient = at(results_[2]);
    } else {
      buffers.operands.output = at(results_[0]);
      buffers.operands.statistics = at(results_[1]);
    }
    return library->Attend(context.stream, a_, buffers);
  }

  bool ToData(StepData& data) const override {
    return data.Set(AttentionStep{a_, in_, results_, scratch_});
  }

 private:
  AttentionDescriptor a_;
  AttentionOperands<Slice> in_;
  std::vector<Slice> results_;
  Slice scratch_;
};

}  // namespace

std::unique_ptr<Thunk> MakeAttentionThunk(std::string name, const AttentionDescriptor& attention,
                                          const AttentionOperands<Slice>& operands,
                                          std::vector<Slice> results, Slice scratch) {
  return std::make_unique<AttentionThunk>(std::move(name), attention, operands, std::move(results),
                                          scratch);
}

std::unique_ptr<Thunk> AttentionStep::ToThunk(const StepFrame& frame) const {
  return MakeAttentionThunk(frame.name, attention, operands, results, scratch);
}

}  // namespace ferry
