#include "ferry/passes/pass_manager.h"

#include <memory>
#include <string>
#include <vector>

#include "ferry/ir/parser.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace ferry {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

absl::StatusOr<bool> DoNothing(Module& /*module*/) { return false; }

absl::StatusOr<bool> BreakRoot(Module& module) {
  module.entry()->root()->mutable_shape() = Shape::Token();
  return true;
}

class PipelineTest : public testing::Test {
 protected:
  // Returns the error's message, if there is one.
  std::string RunPipeline() {
    const auto module =
        ParseModule({"test", "f { ROOT x = f32[] parameter(0) unused = f32[] negate(x) }"}).value();
    const auto record = [this](const PassRun& run, const Module&) { ran.emplace_back(run.name); };
    return std::string(pipeline.Run(*module, {}, record).message());
  }

  Pipeline pipeline;
  std::vector<std::string> ran;
};

TEST_F(PipelineTest, RepeatsUntilEveryPassHasSeenTheLastChange) {
  pipeline.Repeat({"cse", "dce"});
  EXPECT_EQ(RunPipeline(), "");
  EXPECT_THAT(ran, ElementsAre("cse", "dce", "cse", "dce"));
}

TEST_F(PipelineTest, InsertsBesideANamedPass) {
  pipeline.Add("cse");
  pipeline.Add("dce");
  EXPECT_TRUE(pipeline.InsertBefore("cse", {"first", "", DoNothing}).ok());
  EXPECT_TRUE(pipeline.InsertAfter("cse", {"middle", "", DoNothing}).ok());
  EXPECT_TRUE(absl::IsNotFound(pipeline.InsertAfter("absent", {"never", "", DoNothing})));
  EXPECT_EQ(RunPipeline(), "");
  EXPECT_THAT(ran, ElementsAre("first", "cse", "middle", "dce"));
}

TEST_F(PipelineTest, RunsNothingIfANameIsUnknown) {
  pipeline.Add("dce");
  pipeline.Add("absent");
  EXPECT_EQ(RunPipeline(), "unknown pass 'absent'");
  EXPECT_THAT(ran, ElementsAre());
}

TEST_F(PipelineTest, BlamesThePassThatBreaksTheModule) {
  pipeline.Add({"break-root", "", BreakRoot});
  pipeline.Add("dce");
  EXPECT_THAT(RunPipeline(), HasSubstr("the pass 'break-root' made the module invalid"));
  EXPECT_THAT(ran, ElementsAre("break-root"));
}

TEST_F(PipelineTest, ARequirementHoldsAfterLaterPassesToo) {
  pipeline.Require([](const Module& module) {
    return module.entry()->instruction_count() == 2 ? absl::OkStatus()
                                                    : absl::InternalError("lost");
  });
  pipeline.Add("dce");
  EXPECT_THAT(RunPipeline(), HasSubstr("lost\nnote: the pass 'dce'"));
}

}  // namespace
}  // namespace ferry
