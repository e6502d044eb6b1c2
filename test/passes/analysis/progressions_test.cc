#include "ferry/passes/analysis/progressions.h"

#include <string>

#include "ferry/ir/parser.h"
#include "ferry/support/strings.h"
#include "gtest/gtest.h"

namespace ferry {
namespace {

// `index` is defined from the counter `i`, which starts at zero.
std::string EndsOf(std::string_view index, int64_t count) {
  const std::string text = Cat(R"(
    body {
      state = (s32[]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      one = s32[] constant(1)
      five = s32[] constant(5)
      next = s32[] add(i, one)
      )",
                               index, R"(
      ROOT result = (s32[]) tuple(next)
    }
    condition {
      state = (s32[]) parameter(0)
      ROOT go = pred[] constant(true)
    }
    ENTRY main {
      zero = s32[] constant(0)
      start = (s32[]) tuple(zero)
      ROOT loop = (s32[]) while(start), condition=condition, body=body
    })");
  const auto module = ParseModule({"loop.hlo", text});
  if (!module.ok()) return std::string(module.status().message());
  const Instruction& loop = *(*module)->entry()->root();
  for (const Instruction* value : loop.while_body()->instructions()) {
    if (value->name() != "index") continue;
    const std::optional<Progression> ends = ProgressionOf(*value, loop, count);
    return ends ? Cat(ends->first, " to ", ends->last) : "none";
  }
  return "no index";
}

TEST(Progressions, FollowSumsAndConstantMultiples) {
  EXPECT_EQ(EndsOf("index = s32[] subtract(five, next)", 100), "4 to -95");
  EXPECT_EQ(EndsOf("index = s32[] multiply(i, five)", 100'000'001), "0 to 500000000");
  EXPECT_EQ(EndsOf("index = s32[] multiply(i, next)", 100), "none");
  EXPECT_EQ(EndsOf("index = s32[] remainder(i, five)", 6), "none");
}

TEST(Progressions, NeverWrap) {
  EXPECT_EQ(EndsOf("index = s32[] multiply(i, five)", 1'000'000'000), "none");
  EXPECT_EQ(EndsOf("index = u8[] convert(i)", 256), "0 to 255");
  EXPECT_EQ(EndsOf("index = u8[] convert(i)", 257), "none");
  EXPECT_EQ(EndsOf("index = s32[] copy(i)", (int64_t{1} << 32) + 1), "none");
}

TEST(Progressions, SelectOnlyWhereTheChoiceNeverChanges) {
  const auto selected = [](std::string_view direction, int64_t count) {
    return EndsOf(Cat("test = pred[] compare(i, five), direction=", direction,
                      "\nindex = s32[] select(test, next, i)"),
                  count);
  };
  EXPECT_EQ(selected("LT", 5), "1 to 5");
  EXPECT_EQ(selected("LT", 6), "none");
  EXPECT_EQ(selected("EQ", 10), "none");
}

}  // namespace
}  // namespace ferry
