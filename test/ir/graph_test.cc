// Editing graphs, and what the verifier and the printer make of graphs that text cannot express.

#include <memory>
#include <string>

#include "ferry/ir/builder.h"
#include "ferry/ir/call_trees.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/ir/limits.h"
#include "ferry/ir/parser.h"
#include "ferry/ir/printer.h"
#include "ferry/ir/verifier.h"
#include "ferry/support/strings.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace ferry {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using testing::UnorderedElementsAre;

std::unique_ptr<Module> Parse(std::string text) {
  return ParseModule({"test", std::move(text)}).value();
}

std::string Fault(const Module& module) { return std::string(Verify(module).message()); }

class GraphTest : public testing::Test {
 protected:
  std::unique_ptr<Module> module = Parse(R"(
      same { p = f32[] parameter(0) }
      ENTRY main {
        x = f32[] parameter(0)
        y = f32[] parameter(1)
        twice = f32[] add(x, x)
        called = f32[] call(twice), to_apply=same
        root = f32[] multiply(called, y)
      })");
  Computation* entry = module->entry();
  Instruction* x = entry->parameter(0);
  Instruction* y = entry->parameter(1);
  Instruction* root = entry->root();
  Instruction* called = root->operand(0);
  Instruction* twice = called->operand(0);
};

TEST_F(GraphTest, AUserStaysUntilItsLastUseGoes) {
  twice->SetOperand(0, y);
  EXPECT_THAT(x->users(), ElementsAre(twice));
  twice->SetOperand(1, y);
  EXPECT_THAT(x->users(), ElementsAre());
  EXPECT_THAT(y->users(), UnorderedElementsAre(root, twice));
}

TEST_F(GraphTest, AssignmentTakesOverTheComputations) {
  const std::string text = Print(*module);
  Module other("other");
  other = std::move(*module);
  module.reset();
  EXPECT_EQ(&root->module(), &other);
  EXPECT_EQ(Print(other), text);
  EXPECT_EQ(other.AddComputation("same")->name(), "same.1");
  EXPECT_GT(Builder(entry).Integer(0)->id(), root->id());
  EXPECT_THAT(Fault(other), HasSubstr("'same.1' has no root"));
}

TEST_F(GraphTest, WarningsKeepTheirOrderWhereverTheyPoint) {
  for (const Instruction* at : {root, x, twice, twice}) WarnAt(*at, "odd");
  EXPECT_THAT(
      FormatWarnings(*module),
      ElementsAre(StartsWith("test:8:22: warning: odd\n        root = "), StartsWith("test:4:19: "),
                  StartsWith("test:6:23: "), StartsWith("test:6:23: ")));
}

TEST_F(GraphTest, TracksManyUsers) {
  Instructions kept = {twice};
  Instructions added;
  for (int i = 0; i < 100; ++i) added.push_back(Builder(entry).Unary(Opcode::kNegate, x));
  for (int i = 0; i < 100; ++i) {
    if (i % 3 == 0) {
      kept.push_back(added[i]);
    } else {
      entry->Remove(added[i]);
    }
  }
  EXPECT_THAT(x->users(), testing::UnorderedElementsAreArray(kept));
}

TEST_F(GraphTest, AReplacementKeepsUsingWhatItReplaces) {
  Instruction* negated = Builder(entry).Unary(Opcode::kNegate, twice);
  twice->ReplaceAllUsesWith(negated);
  EXPECT_THAT(entry->PostOrder(), ElementsAre(x, y, twice, negated, called, root));
  EXPECT_EQ(Fault(*module), "");
}

TEST_F(GraphTest, RemovingKeepsControlOrderAndRenumbersParameters) {
  called->AddControlPredecessor(y);
  root->AddControlPredecessor(called);
  root->SetOperand(0, y);
  entry->RemoveIfDead(called);
  EXPECT_TRUE(twice->removed());
  EXPECT_THAT(root->control_predecessors(), ElementsAre(y));
  entry->Remove(x);
  EXPECT_EQ(y->parameter_number(), 0);
}

TEST_F(GraphTest, ACloneSharesNothing) {
  const std::string before = Print(*module);
  const std::unique_ptr<Module> clone = module->Clone();
  module.reset();
  EXPECT_EQ(Print(*clone), before);
}

TEST_F(GraphTest, NamesGivenInCodeCanBeReadBack) {
  EXPECT_EQ(entry->Add(Opcode::kNegate, x->shape(), {x}, NoAttrs{}, "twice")->name(), "twice.1");
  for (const char* name : {"a b", "a/b", "ROOT", "1st"}) {
    entry->Add(Opcode::kNegate, x->shape(), {x}, NoAttrs{}, name);
  }
  EXPECT_EQ(Print(*Parse(Print(*module))), Print(*module));
}

TEST_F(GraphTest, RejectsACycleOfOperands) {
  twice->SetOperand(1, root);
  EXPECT_THAT(Fault(*module), HasSubstr("depends on itself"));
}

TEST_F(GraphTest, RejectsACycleThroughControlDependencies) {
  twice->AddControlPredecessor(root);
  EXPECT_THAT(Fault(*module), HasSubstr("depends on itself"));
}

TEST_F(GraphTest, RejectsRecursion) {
  Computation* same = called->callee();
  Builder(same).Op(Opcode::kCall, x->shape(), {same->root()}, NoAttrs{}, {same});
  EXPECT_THAT(Fault(*module), HasSubstr("the call of 'same' is recursive"));
}

TEST_F(GraphTest, RejectsPartsOfOtherGraphs) {
  twice->AddControlPredecessor(called->callee()->root());
  EXPECT_THAT(Fault(*module), HasSubstr("'p' is in another computation"));
  twice->DropControlDependencies();
  const std::unique_ptr<Module> other = module->Extract(*called->callee());
  called->SetCallees({other->entry()});
  EXPECT_THAT(Fault(*module), HasSubstr("belongs to another module"));
}

TEST_F(GraphTest, RejectsWhatIsLeftUnfinished) {
  EXPECT_THAT(Fault(Module("empty")), HasSubstr("no entry computation"));
  Instruction* bare = entry->Add(Opcode::kTranspose, x->shape(), {x});
  EXPECT_THAT(Fault(*module), HasSubstr("has the attributes of another operation"));
  entry->Remove(bare);
  called->SetCallees({});
  EXPECT_THAT(Fault(*module), HasSubstr("the callee count of 'call' is 0, expected 1"));
  module->AddComputation("rootless");
  EXPECT_THAT(Fault(*module), HasSubstr("'rootless' has no root"));
}

// Each computation calls the one before it `calls` times, on its parameter or on the last result.
std::unique_ptr<Module> NestedCalls(int64_t depth, int calls, bool chained = true) {
  std::string text = "f1 { x = f32[] parameter(0) }";
  for (int64_t level = 2; level <= depth; ++level) {
    Append(text, "f", level, " { x = f32[] parameter(0) ");
    for (int i = 0; i < calls; ++i) {
      const std::string operand = chained && i > 0 ? Cat("y", i - 1) : "x";
      Append(text, "y", i, " = f32[] call(", operand, "), to_apply=f", level - 1, " ");
    }
    text += "}";
  }
  return Parse(text);
}

TEST(Limits, BoundCalls) {
  EXPECT_EQ(Fault(*NestedCalls(kMaxCallDepth, 1)), "");
  EXPECT_THAT(Fault(*NestedCalls(kMaxCallDepth + 1, 1)), HasSubstr("calls nest deeper"));
  EXPECT_THAT(Fault(*NestedCalls(22, 2)), HasSubstr("with its calls inlined"));
  EXPECT_EQ(Fault(*NestedCalls(kMaxCallDepth, 2, /*chained=*/false)), "");
}

TEST(Limits, BoundNestingInText) {
  const std::string opened(1'000'000, '(');
  EXPECT_THAT(std::string(ParseModule({"test", "f { x = " + opened}).status().message()),
              HasSubstr("tuples nest deeper"));
  EXPECT_THAT(std::string(ParseModule({"test", "HloModule m, a=" + opened}).status().message()),
              HasSubstr("expected ')'"));
}

TEST(Limits, DoNotBoundTheLengthOfAGraph) {
  constexpr int kLength = 200'000;
  std::string text = "f { x0 = f32[] parameter(0)\n";
  for (int i = 1; i <= kLength; ++i) Append(text, "x", i, " = f32[] add(x0, x", i - 1, ")\n");
  const std::unique_ptr<Module> module = Parse(text + "}")->Clone();
  EXPECT_EQ(Fault(*module), "");
  Computation* entry = module->entry();
  Instruction* last = entry->root();
  entry->set_root(entry->parameter(0));
  entry->RemoveIfDead(last);
  EXPECT_EQ(entry->instruction_count(), 1);
}

TEST(CallTrees, DoNotShareCallsThatDrawRandomNumbers) {
  const auto is_shared = [](std::string_view operation) {
    const std::unique_ptr<Module> module =
        Parse(Cat("inner { x = f32[] parameter(0) y = f32[] ", operation, " }",
                  "outer { x = f32[] parameter(0) y = f32[] call(x), to_apply=inner }",
                  "main { x = f32[] parameter(0) y = f32[] call(x), to_apply=outer }"));
    return CallTrees(*module).IsTreeCall(*module->entry()->root());
  };
  EXPECT_TRUE(is_shared("add(x, x)"));
  EXPECT_FALSE(is_shared("rng(x, x), distribution=rng_normal"));
}

TEST(Fingerprint, CoversWhatIsComputedButNotNames) {
  const auto of = [](std::string_view body, std::string_view rest = "") {
    return Fingerprint(*Parse(Cat("f { ", body, " } main { x = f32[] parameter(0) ",
                                  "y = f32[] call(x, x), to_apply=f", rest, " }"))
                            ->entry()
                            ->root());
  };
  const std::string_view body =
      "a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] divide(a, b)";
  EXPECT_EQ(of(body), of("p = f32[] parameter(0) q = f32[] parameter(1) r = f32[] divide(p, q)"));
  EXPECT_EQ(of(body), of(body, R"(, metadata={op_name="y"})"));
  EXPECT_NE(of(body), of("a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] divide(b, a)"));
  EXPECT_NE(of(body), of(Cat("ROOT ", body)));
  EXPECT_NE(of(body), of(body, R"(, frontend_attributes={_xla_compute_type="host"})"));
}

}  // namespace
}  // namespace ferry
