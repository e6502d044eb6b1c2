// A program written against the C++ interface of 0.1. Change Ferry to suit it, not the reverse.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>
#include <map>
#include <sstream>
#include <stdexcept>

#include "ferry/api/comparison.h"
#include "ferry/api/ferry.h"
#include "ferry/api/npz.h"
#include "ferry/api/plan_search.h"
#include "ferry/api/plan_summary.h"
#include "ferry/api/random_arguments.h"
#include "ferry/api/report/report.h"
#include "ferry/ir/builder.h"
#include "ferry/ir/interpreter.h"
#include "ferry/ir/parser.h"
#include "ferry/ir/printer.h"
#include "ferry/passes/planning/eviction_planner.h"
#include "ferry/passes/planning/link_calendar.h"
#include "ferry/runtime/custom_call_registry.h"

namespace ferry {
namespace {

using ::testing::HasSubstr;

void Ok(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <typename T>
T Ok(absl::StatusOr<T> value) {
  Ok(value.status());
  return *std::move(value);
}

std::string Input(const std::string& name) { return FERRY_COMPATIBILITY_INPUTS "/" + name; }

std::unique_ptr<Module> Printed() {
  std::ostringstream text;
  text << std::ifstream(Input("printed.hlo")).rdbuf();
  return Ok(ParseModule({"printed.hlo", text.str()}));
}

// As a gradient does, it reads its activations again in reverse order.
std::unique_ptr<Module> ThereAndBack() {
  auto module = std::make_unique<Module>("there_and_back");
  Builder b(module->AddComputation("main"));
  const Shape shape(ElementType::kF32, {64, 64});
  Instruction* w = b.Parameter(shape, "w");
  const auto times = [&](Instruction* x, Instruction* y) {
    DotAttrs attrs;
    attrs.lhs_contracting = {1};
    attrs.rhs_contracting = {0};
    return b.Unary(Opcode::kTanh, b.Op(Opcode::kDot, shape, {x, y}, attrs));
  };
  std::vector<Instruction*> kept = {w};
  for (int i = 0; i < 12; ++i) kept.push_back(times(kept.back(), w));
  Instruction* y = kept.back();
  for (int i = 11; i > 0; --i) y = b.Binary(Opcode::kAdd, times(y, kept[i]), w);
  b.computation()->set_root(y);
  module->SetEntry(b.computation());
  return module;
}

CompileOptions Limited() {
  CompileOptions options;
  options.device_memory_limit = 8 * 64 * 64 * 4;
  return options;
}

std::vector<Literal> RunOn(const Executable& executable, const std::vector<Literal>& inputs,
                           const RunOptions& options = {}) {
  std::vector<Buffer> arguments;
  arguments.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const MemorySpace space = executable.program().argument_shapes[i].space();
    arguments.push_back(Ok(Buffer::FromLiteral(executable.executor(), inputs[i], space)));
  }
  Ok(executable.CheckArguments(arguments));
  std::vector<Literal> results;
  for (const Buffer& result : Ok(executable.Run(std::move(arguments), options))) {
    results.push_back(Ok(result.ToLiteral()));
  }
  return results;
}

TEST(ReleasedCpp, CompilesAndRunsWithEveryOption) {
  const auto executor = Ok(OpenExecutor(
      ParsePlatform("host"), {.ordinal = 0, .simt_lanes = 32, .simulated_link_rate = 1e10}));
  // Designators must keep their order.
  const CompileOptions options = {.target = Target::Cpu(),
                                  .device_memory_limit = 1 << 20,
                                  .host_memory_limit = 1 << 20,
                                  .memory_price = 4,
                                  .exact_f32 = true,
                                  .use_blas = false,
                                  .automatic_host_compute = false,
                                  .allow_host_to_host_copy = true,
                                  .overlap = false,
                                  .unroll_limit = 100,
                                  .chunk_bytes = 1024};
  const auto module = Printed();
  const auto executable = Ok(Compile(executor, {"printed.hlo", Print(*module)}, options));
  const std::vector<Literal> inputs = Ok(ReadArguments(Input("inputs.npz"), *module));
  const std::vector<Literal> outputs = Ok(ReadResults(Input("outputs.npz"), *module));

  const std::atomic<bool> cancel = false;
  RunStatistics counts;
  Trace trace;
  const RunOptions run = {.stream = nullptr,
                          .limits = LimitsOf(options),
                          .cancel = &cancel,
                          .profiler_ranges = false,
                          .shuffle = std::nullopt,
                          .check_uses = false,
                          .statistics = &counts,
                          .trace = &trace};
  EXPECT_EQ(FindDifference(RunOn(*executable, inputs, run), outputs), std::nullopt);
  EXPECT_EQ(
      FindDifference(Ok(Interpret(*module, inputs)), outputs, {.relative = 1e-5, .absolute = 1e-6}),
      std::nullopt);
  const Footprint footprint = FootprintOf(executable->program());
  EXPECT_EQ(counts.device_peak_bytes, footprint.device_bytes);
  EXPECT_EQ(counts.host_peak_bytes, footprint.host_bytes);
  EXPECT_EQ(counts.h2d_bytes, 32);
  EXPECT_EQ(counts.d2h_bytes, 32);
  EXPECT_EQ(counts.host_compute_calls + counts.synchronizations, 0);
}

TEST(ReleasedCpp, Buffers) {
  const auto executor = Ok(Executor::Open(Platform::kHost));
  const Shape shape(ElementType::kF32, {2});
  alignas(16) std::array<float, 2> values = {1, 2};
  const Buffer wrapped = Buffer::Wrap(executor, shape, values.data(), nullptr, /*donatable=*/false);
  EXPECT_EQ(wrapped.memory().data, values.data());
  EXPECT_FALSE(wrapped.is_donatable());
  EXPECT_TRUE(Ok(Buffer::Allocate(wrapped.executor(), shape)).is_donatable());

  const Buffer copy =
      Ok(Ok(Buffer::FromBytes(executor, shape, values.data())).CopyTo(MemorySpace::kHost));
  EXPECT_EQ(copy.shape().space(), MemorySpace::kHost);
  std::array<float, 2> read = {};
  Ok(copy.ToBytes(read.data()));
  EXPECT_EQ(read, values);
}

TEST(ReleasedCpp, PassesRunBesideEachPassOfThePipeline) {
  const auto executor = Ok(OpenExecutor(Platform::kHost));
  for (const CompileOptions& options : {CompileOptions(), Limited()}) {
    Compiler compiler(Ok(OptionsFor(executor->device(), options, /*resident_argument_bytes=*/0)));
    std::map<std::string, int> runs;
    const auto counter = [&runs](const std::string& name) {
      return Pass(name, "Counts", [&count = runs[name]](Module&, const CompileOptions&) {
        ++count;
        return absl::StatusOr<bool>(false);
      });
    };
    std::ifstream names(Input("passes.txt"));
    for (std::string name; names >> name;) {
      EXPECT_EQ(Ok(FindPass(name)).name, name);
      if (name.starts_with("verify-")) continue;
      Ok(compiler.pipeline().InsertBefore(name, counter("before-" + name)));
      Ok(compiler.pipeline().InsertAfter(name, counter("after-" + name)));
    }
    PassTimes times;
    compiler.set_observer([&](const PassRun& run, const Module&) { times.Record(run); });
    const auto module = ThereAndBack();
    const std::vector<Literal> inputs = Ok(RandomArguments(*module, /*seed=*/1));
    const std::vector<Literal> want = Ok(Interpret(*module, inputs));
    const auto executable = Ok(Compile(executor, *module, compiler));
    EXPECT_EQ(FindDifference(RunOn(*executable, inputs, {.limits = LimitsOf(options)}), want),
              std::nullopt);
    EXPECT_EQ(runs.size(), 2 * 41);
    for (const auto& [name, count] : runs) EXPECT_GT(count, 0) << name;
    EXPECT_THAT(times.ToTable(), HasSubstr("after-fuse"));
  }
}

TEST(ReleasedCpp, OwnPipelineAndCustomCall) {
  Ok(RegisterCustomCall("released_double", Platform::kHost, [](const CustomCall& call) {
    return call.stream.RunOnCpu([call] {
      *call.results[0].data<float>() = 2 * *call.operands[0].data<float>();
      return absl::OkStatus();
    });
  }));
  Module module("doubles");
  Builder b(module.AddComputation("main"));
  Instruction* x = b.Parameter(Shape(ElementType::kF32, {}), "x");
  b.Unary(Opcode::kSqrt, x);
  b.computation()->set_root(
      b.Op(Opcode::kCustomCall, x->shape(), {x}, CustomCallAttrs{"released_double"}));
  module.SetEntry(b.computation());

  Pipeline pipeline;
  pipeline.Add("inline-calls");
  pipeline.Repeat({"cse", "dce"});
  pipeline.Require([](const Module&) { return absl::OkStatus(); });
  Ok(pipeline.Run(module, CompileOptions()));
  EXPECT_THAT(Print(module), testing::Not(HasSubstr("sqrt")));

  const Compiler::Compiled compiled = Ok(Compiler({}).Compile(module));
  EXPECT_FALSE(compiled.cache_hit);
  const auto executable = Ok(Executable::Load(Ok(OpenExecutor(Platform::kHost)), compiled.program));
  EXPECT_EQ(RunOn(*executable, {Literal::FromDouble(ElementType::kF32, 4)})[0].GetDouble(0), 8);
}

TEST(ReleasedCpp, SearchPlanGivesOptionsThatFit) {
  const auto compile = [](Module& module,
                          const CompileOptions& options) -> absl::StatusOr<Program> {
    FERRY_ASSIGN_OR_RETURN(Compiler::Lowered lowered, Compiler(options).Lower(module));
    return std::move(lowered.program);
  };
  const MemoryLimits limits = LimitsOf(Limited());
  EXPECT_EQ(limits.device_bytes, Limited().device_memory_limit);
  EXPECT_FALSE(CheckLimits(FootprintOf(Ok(compile(*ThereAndBack(), {}))), limits).ok());
  const CompileOptions found = Ok(SearchPlan(*ThereAndBack(), Limited(), compile));
  Ok(CheckLimits(FootprintOf(Ok(compile(*ThereAndBack(), found))), limits));

  CompileOptions hopeless;
  hopeless.device_memory_limit = 1;
  EXPECT_TRUE(absl::IsResourceExhausted(SearchPlan(*ThereAndBack(), hopeless, compile).status()));
}

TEST(ReleasedCpp, Reports) {
  const Compiler compiler(
      {.target = Ok(Target::FromName("sm_90a")), .device_memory_limit = 1 << 30});
  const auto module = Printed();
  const Compiler::Lowered lowered = Ok(compiler.Lower(*module));
  const PlanSummary summary = SummarizePlan(*module, lowered.program, compiler.options());
  EXPECT_EQ(summary.target, "sm_90a");
  EXPECT_EQ(summary.device_peak_bytes, FootprintOf(lowered.program).device_bytes);
  EXPECT_EQ(summary.host_peak_bytes, FootprintOf(lowered.program).host_bytes);
  EXPECT_EQ(summary.h2d_bytes + summary.d2h_bytes, 64);
  EXPECT_DOUBLE_EQ(summary.predicted_ms, summary.predicted_compute_ms +
                                             summary.predicted_exposed_transfer_ms +
                                             summary.predicted_exposed_host_compute_ms);

  const Report report = MakeReport(*module, lowered.program, compiler.options());
  EXPECT_EQ(report.name, "scaled_layers");
  EXPECT_EQ(ToJson(report.summary), ToJson(summary));
  EXPECT_EQ(report.device.limit, 1 << 30);
  EXPECT_EQ(report.host.peak_buffers.at(0).bytes % 32, 0);
  EXPECT_EQ(report.offloaded.at(0).bytes, 32);
  EXPECT_TRUE(report.recomputed.empty());
  EXPECT_GT(report.exposed.at(0).seconds, 0);
  EXPECT_LT(report.spans.at(0).begin, report.spans.at(0).end);
  EXPECT_GT(report.samples.at(0).device_bytes, 0);
  EXPECT_THAT(ToText(report), HasSubstr("scaled_layers"));
  EXPECT_THAT(ToHtml(report), HasSubstr("<svg"));
}

TEST(ReleasedCpp, PlanEvictions) {
  CompileOptions options;
  const auto module = ThereAndBack();
  Ok(DefaultPipeline().Run(*module, options));
  const MemoryUsage memory(*module);
  const Predictor predictor(memory, options);
  EXPECT_GT(predictor.of(module->entry()).seconds, 0);
  const EvictionProblem problem =
      DescribeEvictionProblem(memory.flows().of(module->entry()), memory, predictor);
  const int64_t budget = memory.of(module->entry()).peak / 2;
  EXPECT_LE(problem.LeastPeak(), budget);
  const EvictionPlan plan = PlanEvictions(
      problem, {.device_bytes = budget, .host_bytes = 1 << 20, .prefers_offloading = true},
      options.target.hardware);
  EXPECT_LE(plan.peak_bytes, budget);
  EXPECT_GT(plan.host_bytes, 0);
  EXPECT_TRUE(std::ranges::any_of(plan.actions, [](const EvictionPlan::Action& action) {
    return action.kind == EvictionPlan::Action::Kind::kLoad;
  }));
}

TEST(ReleasedCpp, LinkCalendar) {
  LinkCalendar link;
  link.Book(/*from=*/1, /*seconds=*/2);
  EXPECT_EQ(link.Finish(0, 1), 1);
  EXPECT_EQ(link.Finish(1, 1), 4);
}

}  // namespace
}  // namespace ferry
