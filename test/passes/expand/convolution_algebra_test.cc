// Only huge convolutions are halved, so this tries it on small ones.
#include "ferry/passes/expand/convolution_algebra.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "ferry/ir/interpreter.h"
#include "ferry/ir/parser.h"
#include "ferry/ir/verifier.h"
#include "ferry/passes/rewriting/rewrite_steps.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

void ExpectHalvingKeepsTheValue(std::string_view lhs, std::string_view rhs, std::string_view result,
                                std::string_view attributes) {
  const auto module =
      ParseModule({"test.hlo", Cat("HloModule m\nENTRY main {\nx = ", lhs,
                                   " parameter(0)\nw = ", rhs, " parameter(1)\nROOT y = ", result,
                                   " convolution(x, w), ", attributes, "\n}")})
          .value();
  ASSERT_EQ(Verify(*module), absl::OkStatus());
  std::vector<Literal> arguments;
  for (const Instruction* parameter : module->entry()->parameters()) {
    Literal& values = arguments.emplace_back(parameter->shape());
    for (int64_t i = 0; i < values.shape().element_count(); ++i)
      values.SetInteger(i, i * i % 23 - 11);
  }
  const std::vector<Literal> want = Interpret(*module, arguments).value();
  for (int round = 0; round < 5; ++round) {
    EXPECT_TRUE(RewriteSteps(*module, Opcode::kConvolution, HalveConvolution));
    RewriteSteps(*module, Opcode::kConvolution, CropInput);
    ASSERT_EQ(Verify(*module), absl::OkStatus());
    EXPECT_TRUE(Interpret(*module, arguments).value() == want) << round;
  }
}

TEST(HalveConvolutionTest, Forward) {
  ExpectHalvingKeepsTheValue("f32[3,9,21,4]", "f32[3,2,2,6]", "f32[3,5,19,6]",
                             "window={size=3x2 stride=2x1 pad=1_1x0_1 rhs_dilate=1x3}, "
                             "dim_labels=b01f_01io->b01f, feature_group_count=2");
}

TEST(HalveConvolutionTest, InputGradient) {
  ExpectHalvingKeepsTheValue(
      "f32[1,5,7,2]", "f32[3,1,2,3]", "f32[1,10,14,3]",
      "window={size=3x1 pad=2_1x0_1 lhs_dilate=2x2}, dim_labels=b01f_01io->b01f");
}

TEST(HalveConvolutionTest, KernelGradient) {
  ExpectHalvingKeepsTheValue(
      "f32[3,10,40,2]", "f32[3,5,40,4]", "f32[3,3,2,4]",
      "window={size=5x40 pad=0_1x1_1 rhs_dilate=2x1}, dim_labels=f01b_i01o->01bf");
}

}  // namespace
}  // namespace ferry
