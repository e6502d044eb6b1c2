#include "ferry/runtime/program/steps/convolution_thunk.h"

#include <array>
#include <utility>

#include "ferry/runtime/library/convolution_library.h"
#include "ferry/runtime/program/steps/steps.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

class ConvolutionThunk final : public Thunk {
 public:
  ConvolutionThunk(std::string name, const ConvolutionDescriptor& call, Slice lhs, Slice rhs,
                   Slice result, Slice scratch)
      : Thunk(std::move(name)),
        call_(call),
        lhs_(lhs),
        rhs_(rhs),
        result_(result),
        scratch_(scratch) {}

  BufferUses Uses() const override {
    return {Reads(lhs_), Reads(rhs_), Writes(result_), Scratch(scratch_)};
  }

  std::string Describe() const override {
    static constexpr std::array kKinds = {"forward", "input-gradient", "kernel-gradient"};
    const auto sizes = [&](int64_t ConvolutionAxis::* size) {
      return Cat(call_.axes[0].*size, "x", call_.axes[1].*size, "x", call_.axes[2].*size);
    };
    return Cat("convolution ", kKinds[static_cast<int>(call_.kind)], " ", Spelling(call_.type),
               call_.allow_tf32 ? " (tf32)" : "", " images=", call_.images,
               " outputs=", sizes(&ConvolutionAxis::outputs),
               " taps=", sizes(&ConvolutionAxis::taps), " groups=", call_.groups,
               " features=", call_.input_features, "->", call_.output_features);
  }

  absl::Status Initialize(Device& device) const override {
    FERRY_ASSIGN_OR_RETURN(ConvolutionLibrary * library, ConvolutionLibrary::Of(device));
    return library->Prepare(call_);
  }

  absl::Status Enqueue(const ThunkContext& context) const override {
    FERRY_ASSIGN_OR_RETURN(ConvolutionLibrary * library,
                           ConvolutionLibrary::Of(context.stream.device()));
    return library->Convolve(context.stream, call_,
                             {context[lhs_], context[rhs_], context[result_], context[scratch_]});
  }

  bool ToData(StepData& data) const override {
    return data.Set(ConvolutionStep{call_, lhs_, rhs_, result_, scratch_});
  }

 private:
  ConvolutionDescriptor call_;
  Slice lhs_, rhs_, result_, scratch_;
};

}  // namespace

std::unique_ptr<Thunk> MakeConvolutionThunk(std::string name,
                                            const ConvolutionDescriptor& convolution, Slice lhs,
                                            Slice rhs, Slice result, Slice scratch) {
  return std::make_unique<ConvolutionThunk>(std::move(name), convolution, lhs, rhs, result,
                                            scratch);
}

std::unique_ptr<Thunk> ConvolutionStep::ToThunk(const StepFrame& frame) const {
  return MakeConvolutionThunk(frame.name, convolution, lhs, rhs, result, scratch);
}

}  // namespace ferry
