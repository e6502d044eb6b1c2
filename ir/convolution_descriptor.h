// A convolution or one of its gradients in the terms of a library, which every platform runs alike.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>

#include "ferry/ir/element_type.h"

namespace ferry {

// Under output o, tap t reads input `o * stride + t * dilation - padding`, or zero if there is
// none.
struct ConvolutionAxis {
  int64_t inputs = 1;
  int64_t outputs = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;

  int64_t span() const { return (taps - 1) * dilation + 1; }
  // How far the last window reaches past the input. Negative if it stops short.
  int64_t overhang() const { return (outputs - 1) * stride + span() - padding - inputs; }
  // Whether padding on both sides, with no cropping, gives these sizes.
  bool is_regular() const { return padding >= 0 && overhang() > -stride; }
  // Of a regular axis. Equal to `padding` if that gives the same sizes, since more of a library's
  // kernels take symmetric padding.
  int64_t padding_after() const {
    const bool may_be_even = padding >= overhang() && padding < overhang() + stride;
    return may_be_even ? padding : std::max<int64_t>(overhang(), 0);
  }
  friend auto operator<=>(const ConvolutionAxis&, const ConvolutionAxis&) = default;
};

// Which of the three arrays is computed, from the other two.
enum class ConvolutionKind : uint8_t { kForward, kInputGradient, kKernelGradient };

// The arrays are named as in the forward pass, and are dense:
//
//   input   [image, position..., group, input feature]
//   output  [image, position..., group, output feature]
//   kernel  [group, output feature, tap..., input feature]
//
// No size is zero, and every axis is regular. Sums are kept in f32.
struct ConvolutionDescriptor {
  ConvolutionKind kind = ConvolutionKind::kForward;
  ElementType type = ElementType::kF32;         // f16, bf16 or f32.
  ElementType result_type = ElementType::kF32;  // The same, or f32.
  int64_t images = 1;
  int64_t groups = 1;
  int64_t input_features = 1;  // These two count within one group.
  int64_t output_features = 1;
  std::array<ConvolutionAxis, 3> axes;  // With fewer, the first ones keep their default.
  bool kernel_outputs_last = false;     // As [tap..., input feature, group, output feature].
  bool allow_tf32 = false;

  int64_t Count(int64_t ConvolutionAxis::* size) const {
    return axes[0].*size * axes[1].*size * axes[2].*size;
  }
  int64_t input_elements() const {
    return images * Count(&ConvolutionAxis::inputs) * groups * input_features;
  }
  int64_t output_elements() const {
    return images * Count(&ConvolutionAxis::outputs) * groups * output_features;
  }
  int64_t kernel_elements() const {
    return groups * output_features * Count(&ConvolutionAxis::taps) * input_features;
  }

  // Of the two operands and the result. The input comes first, and the kernel last, among operands.
  std::array<int64_t, 3> ElementCounts() const {
    switch (kind) {
      case ConvolutionKind::kForward:
        return {input_elements(), kernel_elements(), output_elements()};
      case ConvolutionKind::kInputGradient:
        return {output_elements(), kernel_elements(), input_elements()};
      default:
        return {input_elements(), output_elements(), kernel_elements()};
    }
  }

  double flops() const {
    return 2.0 * static_cast<double>(output_elements()) *
           static_cast<double>(Count(&ConvolutionAxis::taps) * input_features);
  }
  friend auto operator<=>(const ConvolutionDescriptor&, const ConvolutionDescriptor&) = default;
};

}  // namespace ferry
