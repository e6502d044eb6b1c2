#include "ferry/passes/cost/prediction.h"

#include <algorithm>
#include <utility>

#include "ferry/ir/custom_calls.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/analysis/loop_analysis.h"
#include "ferry/passes/cost/collective_cost.h"
#include "ferry/passes/cost/cost_model.h"
#include "ferry/passes/cost/timeline.h"

namespace ferry {
namespace {

// What a step costs the CPU in place of a launch, in a loop that it runs as one task. Measured on
// a scan that adds up scalars.
constexpr double kDirectStepSeconds = 5e-9;

// Whether it needs only the compute lane. See runtime/execution/direct_loop.h.
bool OnlyComputes(const Computation& computation) {
  return std::ranges::all_of(computation.instructions(), [](const Instruction* it) {
    if (EngineOf(*it) || IsExternalCustomCall(*it)) return false;
    return (!it->Is(Opcode::kWhile) && !it->Is(Opcode::kConditional)) ||
           std::ranges::all_of(it->callees(), [](auto* inner) { return OnlyComputes(*inner); });
  });
}

// Adds `times` the difference between two predictions' totals to `sum`.
void AddTotals(Prediction& sum, const Prediction& more, const Prediction& less, double times) {
  for (double Prediction::* field :
       {&Prediction::seconds, &Prediction::compute_seconds, &Prediction::exposed_transfer_seconds,
        &Prediction::exposed_host_seconds, &Prediction::network_seconds,
        &Prediction::exposed_network_seconds}) {
    sum.*field += (more.*field - less.*field) * times;
  }
  for (int64_t Prediction::* field : {&Prediction::host_to_device_bytes,
                                      &Prediction::device_to_host_bytes, &Prediction::sent_bytes}) {
    const double bytes = sum.*field + (more.*field - less.*field) * times;
    sum.*field = static_cast<int64_t>(std::min(bytes, 0x1p62));
  }
}

}  // namespace

// A start hands its job to the engine when compute gets there, and a done makes compute wait.
// With rings of n buffers, loads are handed over and stores awaited n - 1 iterations away.
class Simulation {
 public:
  Simulation(const Predictor& predictor, const Dataflow& flow, int32_t ring_size,
             bool is_direct = false)
      : predictor_(predictor),
        is_direct_(is_direct),
        flow_(flow),
        distance_(ring_size - 1),
        timeline_(predictor.options_.target.hardware) {}

  Prediction Run(int64_t iterations) && {
    jobs_.assign(iterations, std::vector<Job>(flow_.steps().size()));
    for (int64_t iteration = 0; iteration < iterations; ++iteration) {
      for (int64_t ahead = iteration; ahead < std::min(iteration + distance_ + 1, iterations);
           ++ahead) {
        ForEachRotating(Engine::kHostToDevice, [&](int32_t id) { Start(ahead, id); });
      }
      if (iteration > distance_) AwaitStores(iteration - distance_ - 1);
      RunIteration(iteration);
    }
    for (int64_t iteration = 0; iteration < iterations; ++iteration) AwaitStores(iteration);
    result_.seconds = timeline_.now();
    return std::move(result_);
  }

 private:
  struct Job {
    int32_t number = -1;
    bool awaited = false;
  };

  bool IsRotating(const FlowStep& step, Engine engine) const {
    if (distance_ == 0 || EngineOf(*step.instruction) != engine) return false;
    if (engine == Engine::kDeviceToHost) return true;
    // A load waits for the loop's earlier stores to its array. The parameters are the first values.
    const int32_t source = step.operands[0].value;
    return flow_.values()[source].step < 0 &&
           (source >= flow_.results().size() || flow_.results()[source].value == source);
  }

  void ForEachRotating(Engine engine, absl::FunctionRef<void(int32_t)> visit) const {
    for (int32_t id = 0; id < flow_.steps().size(); ++id) {
      if (IsRotating(flow_.steps()[id], engine)) visit(id);
    }
  }

  void AwaitStores(int64_t iteration) {
    ForEachRotating(Engine::kDeviceToHost, [&](int32_t id) { Await(iteration, id); });
  }

  void Start(int64_t iteration, int32_t id) {
    if (jobs_[iteration][id].number >= 0) return;
    const FlowStep& step = flow_.steps()[id];
    const Engine engine = *EngineOf(*step.instruction);
    const double seconds = predictor_.Seconds(flow_, step);
    jobs_[iteration][id].number = timeline_.Submit(engine, seconds);
    if (engine == Engine::kNetwork) {
      result_.network_seconds += seconds;
      result_.sent_bytes += BytesSent(*step.operation);
    } else if (engine == Engine::kHostCompute) {
      const StagedBytes staged = StagedBy(*step.instruction);
      result_.host_to_device_bytes += staged.to_device;
      result_.device_to_host_bytes += staged.to_host;
    } else {
      (engine == Engine::kHostToDevice ? result_.host_to_device_bytes
                                       : result_.device_to_host_bytes) +=
          TransferBytes(*step.instruction);
    }
  }

  double& ExposedBy(Engine engine) {
    if (engine == Engine::kNetwork) return result_.exposed_network_seconds;
    return engine == Engine::kHostCompute ? result_.exposed_host_seconds
                                          : result_.exposed_transfer_seconds;
  }

  void Await(int64_t iteration, int32_t id) {
    Job& job = jobs_[iteration][id];
    if (std::exchange(job.awaited, true)) return;
    const Instruction* instruction = flow_.steps()[id].instruction;
    const double before = timeline_.now();
    timeline_.WaitFor(job.number);
    const double exposed = timeline_.now() - before;
    ExposedBy(*EngineOf(*instruction)) += exposed;
    const Timeline::Span span = timeline_.span(job.number);
    result_.steps.push_back({instruction, span.begin, span.end, exposed});
  }

  void Compute(const FlowStep& step) {
    double seconds = predictor_.Seconds(flow_, step);
    if (seconds == 0) return;
    if (const Prediction* nested = predictor_.Nested(*step.operation)) {
      AddTotals(result_, *nested, {}, 1);
    } else {
      if (is_direct_)
        seconds += kDirectStepSeconds - predictor_.options_.target.hardware.launch_seconds;
      result_.compute_seconds += seconds;
    }
    result_.steps.push_back({step.instruction, timeline_.now(), timeline_.now() + seconds});
    timeline_.Advance(seconds);
  }

  void RunIteration(int64_t iteration) {
    for (const Instruction* instruction : flow_.order()) {
      const bool is_done =
          instruction->Is(Opcode::kAsyncDone) || instruction->Is(Opcode::kCopyDone);
      const FlowStep* step = flow_.StepOf(is_done ? instruction->operand(0) : instruction);
      if (step == nullptr) continue;
      if (!EngineOf(*step->instruction)) {
        Compute(*step);
        continue;
      }
      const auto id = static_cast<int32_t>(step - flow_.steps().data());
      Start(iteration, id);
      if ((is_done || step->until == step->position) && !IsRotating(*step, Engine::kDeviceToHost)) {
        Await(iteration, id);
      }
    }
  }

  const Predictor& predictor_;
  bool is_direct_;
  const Dataflow& flow_;
  int64_t distance_;
  Timeline timeline_;
  std::vector<std::vector<Job>> jobs_;  // By iteration and step.
  Prediction result_;
};

Predictor::Predictor(const MemoryUsage& memory, const CompileOptions& options)
    : memory_(memory), options_(options) {
  for (const auto& flow : memory.flows().callees_first()) {
    for (const FlowStep& step : flow->steps()) {
      const Instruction& operation = *step.operation;
      if (operation.Is(Opcode::kFusion) && !kernel_seconds_.contains(operation.callee())) {
        kernel_seconds_[operation.callee()] = EstimateSeconds(operation, options);
      }
      if (!operation.Is(Opcode::kWhile)) continue;
      Prediction whole = PredictLoop(operation, RingSize(operation));
      predictions_[operation.while_body()] = std::move(whole);
    }
    Prediction once = Simulation(*this, *flow, /*ring_size=*/1).Run(1);
    predictions_[&flow->computation()] = std::move(once);
  }
}

Prediction Predictor::PredictLoop(const Instruction& loop, int32_t ring_size) const {
  const Dataflow& body = memory_.flows().of(loop.while_body());
  const int64_t trip_count = TripCount(loop).value_or(kAssumedTripCount);
  const int64_t simulated = std::min(trip_count, kSimulatedIterations);
  const bool is_direct =
      options_.target.kind == Target::Kind::kCpu && OnlyComputes(*loop.while_body());
  Prediction whole = Simulation(*this, body, ring_size, is_direct).Run(simulated);
  if (trip_count > simulated) {
    AddTotals(whole, Prediction(whole),
              Simulation(*this, body, ring_size, is_direct).Run(simulated - 1),
              static_cast<double>(trip_count - simulated));
  }
  return whole;
}

const Prediction* Predictor::Nested(const Instruction& operation) const {
  if (operation.Is(Opcode::kWhile)) return &of(operation.while_body());
  if (!operation.Is(Opcode::kConditional)) return nullptr;
  return &of(std::ranges::max(operation.callees(), {},
                              [&](const Computation* branch) { return of(branch).seconds; }));
}

double Predictor::Seconds(const Dataflow& flow, const FlowStep& step) const {
  if (const Prediction* nested = Nested(*step.operation)) return nested->seconds;
  if (memory_.of(&flow.computation()).aliasing.IsFree(step)) return 0;
  if (step.operation->Is(Opcode::kFusion)) return kernel_seconds_.at(step.operation->callee());
  return EstimateSeconds(*step.instruction, options_);
}

}  // namespace ferry
