// The compiler's own calls are compared with the interpreter in convolution_sweep.test. These cover
// the rest of what a descriptor can say.
#include "ferry/runtime/platforms/host/host_convolution.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "ferry/support/math.h"

namespace ferry {
namespace {

using Floats = std::vector<float>;

DeviceMemory MemoryOf(Floats& values) {
  return {values.data(), std::ssize(values) * int64_t{sizeof(float)}};
}

Floats Convolve(ConvolutionDescriptor call, ConvolutionKind kind, Floats lhs, Floats rhs) {
  call.kind = kind;
  Floats result(call.ElementCounts()[2], NAN);
  const int64_t bytes = CpuConvolutionScratchBytes(call);
  Floats scratch(bytes / sizeof(float) + 64, NAN);
  EXPECT_TRUE(ConvolveOnCpu(call, {MemoryOf(lhs), MemoryOf(rhs), MemoryOf(result),
                                   MemoryOf(scratch).Part(0, bytes)})
                  .ok());
  EXPECT_THAT(Floats(scratch.end() - 64, scratch.end()), testing::Each(testing::IsNan()));
  return result;
}

double Dot(const Floats& a, const Floats& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

TEST(HostConvolutionTest, GradientsAreAdjointToTheForwardPass) {
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  const auto integers = [&](int64_t count) {
    Floats values(count);
    for (float& value : values) value = up_to(7) - 4;
    return values;
  };
  for (int round = 0; round < 100; ++round) {
    ConvolutionDescriptor call = {.images = up_to(3),
                                  .groups = up_to(3),
                                  .input_features = up_to(20),
                                  .output_features = up_to(20),
                                  .kernel_outputs_last = round % 2 == 0};
    for (int i = round % 3; i < 3; ++i) {
      ConvolutionAxis& axis = call.axes[i] = {1, up_to(4L << i), up_to(3), up_to(4), up_to(3)};
      const int64_t reach = axis.overhang() + 1;
      axis.padding = up_to(std::min<int64_t>(reach, 4)) - 1;
      axis.inputs = std::max<int64_t>(reach - axis.padding + axis.stride - up_to(5), 1);
      ASSERT_TRUE(axis.is_regular());
    }
    const Floats x = integers(call.input_elements());
    const Floats w = integers(call.kernel_elements());
    const Floats y = integers(call.output_elements());
    const double want = Dot(y, Convolve(call, ConvolutionKind::kForward, x, w));
    EXPECT_EQ(Dot(x, Convolve(call, ConvolutionKind::kInputGradient, y, w)), want) << round;
    EXPECT_EQ(Dot(w, Convolve(call, ConvolutionKind::kKernelGradient, x, y)), want) << round;
  }
}

TEST(HostConvolutionTest, ScratchIsBoundedWhateverTheImageAndTheDilation) {
  for (const ConvolutionKind kind : {ConvolutionKind::kForward, ConvolutionKind::kInputGradient,
                                     ConvolutionKind::kKernelGradient}) {
    for (const int64_t dilation : {1, 1000}) {
      const ConvolutionAxis axis = {16384, 16384, 3, 1, dilation, dilation};
      EXPECT_LT(CpuConvolutionScratchBytes({.kind = kind,
                                            .images = 8,
                                            .input_features = 64,
                                            .output_features = 64,
                                            .axes = {{{}, axis, axis}}}),
                17 * kMiB);
    }
  }
}

TEST(HostConvolutionTest, RefusesTooLittleScratch) {
  EXPECT_THAT(std::string(ConvolveOnCpu({}, {}).message()),
              testing::HasSubstr("0 bytes of scratch"));
}

}  // namespace
}  // namespace ferry
