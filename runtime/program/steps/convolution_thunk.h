// The step that calls the platform's ConvolutionLibrary.
#pragma once

#include <memory>
#include <string>

#include "ferry/ir/convolution_descriptor.h"
#include "ferry/runtime/program/thunk.h"

namespace ferry {

std::unique_ptr<Thunk> MakeConvolutionThunk(std::string name,
                                            const ConvolutionDescriptor& convolution, Slice lhs,
                                            Slice rhs, Slice result, Slice scratch);

struct ConvolutionStep {
  ConvolutionDescriptor convolution;
  Slice lhs, rhs, result, scratch;

  std::unique_ptr<Thunk> ToThunk(const StepFrame& frame) const;
};

}  // namespace ferry
