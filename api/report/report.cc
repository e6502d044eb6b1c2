#include "ferry/api/report/report.h"

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <utility>

#include "ferry/api/report/argument_tracer.h"
#include "ferry/api/report/disk_timeline.h"
#include "ferry/api/report/exposure.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/decisions.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/attention/notes.h"
#include "ferry/passes/cost/prediction.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Nested loops multiply their iterations. Past this many spans, a loop gets just its first one.
constexpr size_t kMaxNestedSpans = 20'000;

// What a step makes or moves.
Shape ProductOf(const Instruction& step) {
  const Instruction& operation = WrappedOperation(step);
  if (operation.Is(Opcode::kCopyStart)) return operation.shape().element(0);
  if (!operation.Is(Opcode::kDynamicUpdateSlice)) return operation.shape();
  return operation.operand(1)->shape();
}

int64_t IterationsOf(const Instruction& step) {
  return step.Is(Opcode::kWhile) ? TripCount(step).value_or(kAssumedTripCount) : 1;
}

std::vector<Report::Argument> ArgumentsOf(const Module& module, const Program& program) {
  std::vector<Report::Argument> arguments;
  for (const Instruction* parameter : module.entry()->parameters()) {
    std::string name = DescribeOrigin(*parameter);
    if (!UserSourceLine(*parameter).empty()) name = name.substr(0, name.rfind(" at "));
    int64_t leaf = 0;
    for (const Shape& shape : parameter->shape().Leaves()) {
      arguments.push_back({parameter->shape().is_tuple() ? Cat(name, "[", leaf++, "]") : name,
                           shape.ToStringWithoutLayout(), shape.byte_size()});
    }
  }
  for (const Allocation& allocation : program.allocations) {
    if (allocation.argument) arguments[*allocation.argument].home = allocation.space;
  }
  return arguments;
}

class GroupTable {
 public:
  void Add(const Instruction& step, std::optional<int32_t> argument, double runs, double seconds,
           std::string_view reason = "") {
    const Shape product = ProductOf(step);
    const std::string description = Cat(product.ToStringWithoutLayout(), " ", DescribeOrigin(step));
    Report::Group& group = groups_[{description, reason}];
    group.description = description;
    group.reason = reason;
    const auto saturated = [](double sum) { return static_cast<int64_t>(std::min(sum, 0x1p62)); };
    const auto add_to = [&](auto& total) {
      total.count = saturated(total.count + runs);
      total.bytes = saturated(total.bytes + runs * product.byte_size());
      total.seconds += runs * seconds;
    };
    add_to(group);
    const auto part = std::ranges::find(group.parts, argument, &Report::Group::Part::argument);
    add_to(part != group.parts.end() ? *part : group.parts.emplace_back(argument));
  }

  std::vector<Report::Group> SlowestFirst() const {
    std::vector<Report::Group> groups;
    groups.reserve(groups_.size());
    for (const auto& [key, group] : groups_) groups.push_back(group);
    std::ranges::stable_sort(groups, std::greater<>(), &Report::Group::seconds);
    return groups;
  }

 private:
  std::map<std::pair<std::string, std::string_view>, Report::Group> groups_;
};

class ReportBuilder {
 public:
  ReportBuilder(const Module& module, const CompileOptions& options)
      : module_(module),
        options_(options),
        device_(module),
        host_(module, MemorySpace::kHost),
        predictor_(device_, options),
        tracer_(device_) {}

  Report Build(const Program& program) && {
    report_ = {.name = module_.header().name,
               .summary = SummarizePlan(module_, program, options_),
               .device = {options_.device_memory_limit, BuffersAtPeak(device_)},
               .host = {options_.host_memory_limit, BuffersAtPeak(host_)}};
    report_.attention = AttentionNotes(module_);
    report_.arguments = ArgumentsOf(module_, program);
    AddGroups(module_.entry(), /*entries=*/1, /*iterations=*/1);
    report_.offloaded = offloaded_.SlowestFirst();
    report_.recomputed = recomputed_.SlowestFirst();
    report_.exposed = exposed_.SlowestFirst();
    AddTimeline(module_.entry(), {0, device_.resident_bytes(), host_.resident_bytes()});
    if (report_.summary.disk_peak_bytes > 0) {
      RetimeForDisk(predictor_.of(module_.entry()),
                    DiskPredictor(module_, options_).Predict(program), program, report_);
    }
    return std::move(report_);
  }

 private:
  // The computation that the prediction runs for a loop or a conditional.
  const Computation* Nested(const Instruction& step) const {
    if (step.Is(Opcode::kWhile)) return step.while_body();
    if (!step.Is(Opcode::kConditional)) return nullptr;
    return std::ranges::max(step.callees(), {},
                            [&](const Computation* it) { return predictor_.of(it).seconds; });
  }

  void AddGroups(const Computation* computation, double entries, double iterations) {
    const Dataflow& flow = device_.flows().of(computation);
    const double runs = entries * iterations;
    for (const FlowStep& step : flow.steps()) {
      const Instruction& instruction = *step.instruction;
      if (const Computation* nested = Nested(instruction)) {
        AddGroups(nested, runs, IterationsOf(instruction));
      } else if (TransferDirection(instruction) == Direction::kDeviceToHost) {
        offloaded_.Add(instruction, tracer_.ArgumentOf(instruction), runs,
                       predictor_.Seconds(flow, step));
      } else if (DecisionOf(instruction) == Decision::kRecompute) {
        recomputed_.Add(instruction, tracer_.ArgumentOf(instruction), runs,
                        predictor_.Seconds(flow, step));
      }
    }
    const Prediction& prediction = predictor_.of(computation);
    const std::vector<std::string_view> reasons = ExplainExposure(prediction, flow, options_);
    absl::flat_hash_map<const Instruction*, int64_t> simulated;
    for (const Prediction::StepTime& time : prediction.steps) ++simulated[time.instruction];
    for (size_t i = 0; i < reasons.size(); ++i) {
      const Prediction::StepTime& time = prediction.steps[i];
      if (reasons[i].empty()) continue;
      exposed_.Add(*time.instruction, tracer_.ArgumentOf(*time.instruction),
                   runs / simulated[time.instruction], time.exposed, reasons[i]);
    }
  }

  // `base` is when the computation begins, and what is live outside it.
  void AddTimeline(const Computation* computation, const Report::Sample& base,
                   int64_t iterations = 1) {
    std::span steps = predictor_.of(computation).steps;
    if (report_.spans.size() >= kMaxNestedSpans) {
      steps = steps.first(steps.size() / std::clamp<int64_t>(iterations, 1, kSimulatedIterations));
    }
    for (const Prediction::StepTime& time : steps) {
      const Instruction& step = *time.instruction;
      const FlowStep& flow_step = *device_.flows().of(computation).StepOf(&step);
      const Report::Sample sample = {
          base.time + time.end,
          base.device_bytes + device_.of(computation).profile[flow_step.until],
          base.host_bytes + host_.of(computation).profile[flow_step.until]};
      double begin = base.time + time.begin;
      if (step.Is(Opcode::kWhile) && computation == module_.entry()) {
        report_.loops.push_back({DescribeOrigin(step), TripCount(step), begin, sample.time});
      }
      const Computation* nested = Nested(step);
      const int64_t earlier_spans = std::ssize(report_.spans);
      if (nested != nullptr) {
        AddTimeline(nested,
                    {begin, sample.device_bytes - device_.of(nested).peak,
                     sample.host_bytes - host_.of(nested).peak},
                    IterationsOf(step));
        // A long loop's later iterations are extrapolated, and shown as one.
        begin = std::max(begin, Now());
      }
      if (begin < sample.time) {
        AddSpan(step, begin, sample.time, std::ssize(report_.spans) - earlier_spans);
      }
      if (sample.time > Now()) report_.samples.push_back(sample);
    }
  }

  double Now() const { return report_.samples.empty() ? 0 : report_.samples.back().time; }

  void AddSpan(const Instruction& step, double begin, double end, int64_t continued_spans) {
    const std::string product =
        Nested(step) != nullptr ? "" : Cat(ProductOf(step).ToStringWithoutLayout(), " ");
    report_.spans.push_back(
        {.engine = EngineOf(step),
         .begin = begin,
         .end = end,
         .is_recomputed = DecisionOf(step) == Decision::kRecompute,
         .description = Cat(step.name(), " = ", product, Spelling(WrappedOperation(step).opcode()),
                            "\n", DescribeOrigin(step)),
         .argument = tracer_.ArgumentOf(step),
         .slice = tracer_.SliceOf(step),
         .is_nested = step.parent() != module_.entry(),
         .continued_spans = continued_spans});
  }

  const Module& module_;
  const CompileOptions& options_;
  MemoryUsage device_;
  MemoryUsage host_;
  Predictor predictor_;
  ArgumentTracer tracer_;
  GroupTable offloaded_;
  GroupTable recomputed_;
  GroupTable exposed_;
  Report report_;
};

}  // namespace

Report MakeReport(const Module& module, const Program& program, const CompileOptions& options) {
  return ReportBuilder(module, options).Build(program);
}

Report MakeReport(const Module& module, const Program& program, const CompileOptions& options,
                  Plan plan) {
  Report report = MakeReport(module, program, options);
  report.plan = std::move(plan);
  return report;
}

}  // namespace ferry
