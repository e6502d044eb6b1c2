#include "ferry/passes/analysis/buffers/in_place.h"

#include <memory>
#include <string_view>

#include "ferry/ir/parser.h"
#include "ferry/support/strings.h"
#include "gtest/gtest.h"

namespace ferry {
namespace {

class InPlaceTest : public testing::Test {
 protected:
  // A fusion of `body` on x and y, which are f32[16,16], and on the s32 i.
  const Instruction& Fusion(std::string_view result, std::string_view body,
                            std::string_view operands = "x, y, i") {
    constexpr std::string_view kParameters =
        " x = f32[16,16] parameter(0) y = f32[16,16] parameter(1) i = s32[] parameter(2) ";
    module_ = ParseModule({"test", Cat("sum { a = f32[] parameter(0) b = f32[] parameter(1) ",
                                       "ROOT c = f32[] add(a, b) } fused {", kParameters, body,
                                       "} ENTRY main {", kParameters, "ROOT f = ", result,
                                       " fusion(", operands, "), kind=kLoop, calls=fused }")})
                  .value();
    return *module_->entry()->root();
  }

 private:
  std::unique_ptr<Module> module_;
};

constexpr std::string_view kAddReversed =
    "r = f32[16,16] reverse(y), dimensions={1} ROOT s = f32[16,16] add(x, r)";

TEST_F(InPlaceTest, OverwritesOnlyWhatIsReadAtTheSamePosition) {
  const Instruction& step = Fusion("f32[16,16]", kAddReversed);
  EXPECT_EQ(UpdatedOperand(step, 0), std::nullopt);
  EXPECT_TRUE(MayOverwriteOperand(step, 0, 0));
  EXPECT_FALSE(MayOverwriteOperand(step, 0, 1));
}

TEST_F(InPlaceTest, AnArrayThatComesInTwiceAnswersForBothReads) {
  EXPECT_FALSE(MayOverwriteOperand(Fusion("f32[16,16]", kAddReversed, "x, x, i"), 0, 0));
}

TEST_F(InPlaceTest, ANarrowerResultKeepsItsOwnBuffer) {
  EXPECT_FALSE(MayOverwriteOperand(Fusion("f16[16,16]", "ROOT c = f16[16,16] convert(x)"), 0, 0));
}

TEST_F(InPlaceTest, ARowProgramOverwritesItsRowsButNotWithItsSums) {
  const Instruction& step = Fusion("(f32[16], f32[16,16])", R"(
      zero = f32[] constant(0)
      sums = f32[16] reduce(x, zero), dimensions={1}, to_apply=sum
      spread = f32[16,16] broadcast(sums), dimensions={0}
      share = f32[16,16] divide(x, spread)
      ROOT both = (f32[16], f32[16,16]) tuple(sums, share))");
  EXPECT_FALSE(MayOverwriteOperand(step, 0, 0));
  EXPECT_TRUE(MayOverwriteOperand(step, 1, 0));
}

TEST_F(InPlaceTest, AnUpdateTakesItsTargetAndNothingElse) {
  const Instruction& step = Fusion("f32[16,16]", R"(
      part = f32[2,16] slice(x), slice={[0:2], [0:16]}
      ROOT u = f32[16,16] dynamic-update-slice(y, part, i, i))");
  EXPECT_EQ(UpdatedOperand(step, 0), 1);
  EXPECT_FALSE(MayOverwriteOperand(step, 0, 0));
}

}  // namespace
}  // namespace ferry
