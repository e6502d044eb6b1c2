#include "ferry/api/search/disk_prediction.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <utility>

#include "ferry/passes/cost/timeline.h"
#include "ferry/runtime/ordering/schedule.h"
#include "ferry/runtime/program/steps/disk_thunk.h"
#include "ferry/runtime/program/steps/memory_thunks.h"

namespace ferry {
namespace {

constexpr std::array<Engine, kStreamLaneCount> kEngineOfLane = {
    Engine::kCompute,  Engine::kHostToDevice, Engine::kDeviceToHost, Engine::kHostCompute,
    Engine::kDiskRead, Engine::kDiskWrite,    Engine::kNetwork};

std::optional<int64_t> CopiedBytes(const Thunk& thunk) {
  if (const auto* box = dynamic_cast<const SliceCopyThunk*>(&thunk)) return box->piece().size;
  if (dynamic_cast<const CopyThunk*>(&thunk) != nullptr) return thunk.Uses()[0].slice.size;
  return std::nullopt;
}

void ForEachNested(const Step& step, absl::FunctionRef<void(const Step&)> visit) {
  visit(step);
  for (const std::vector<Step>& body : step.bodies) {
    for (const Step& inner : body) ForEachNested(inner, visit);
  }
}

}  // namespace

// As at run time, the launching thread runs ahead until it needs a value. As in Predictor, a loop
// is one job, which is timed apart, and which has the lanes that it uses to itself.
class DiskPredictor::Simulation {
 public:
  using Nested = absl::flat_hash_map<const Step*, DiskPrediction>;

  Simulation(const DiskPredictor& predictor, const Schedule& schedule, Nested& nested)
      : predictor_(predictor),
        hardware_(predictor.hardware_),
        schedule_(schedule),
        nested_(nested),
        timeline_(hardware_) {}

  DiskPrediction Run(absl::Span<const std::vector<Step>> sequences, int64_t iterations) && {
    for (iteration_ = 0; iteration_ < iterations; ++iteration_) {
      for (const std::vector<Step>& steps : sequences) {
        for (const Step& step : steps) Add(step);
      }
    }
    while (!timeline_.idle()) timeline_.AdvanceToNextCompletion();
    for (int32_t job = 0; job < std::ssize(result_.spans); ++job) {
      result_.spans[job].begin = timeline_.span(job).begin;
      result_.spans[job].end = timeline_.span(job).end;
    }
    result_.seconds = timeline_.now();
    return std::move(result_);
  }

 private:
  int64_t SlotOf(int32_t event) const {
    return schedule_.events[event].first_slot + iteration_ % schedule_.events[event].count;
  }

  void AddRecorded(const EventList& events, std::vector<int32_t>& jobs) const {
    for (const int32_t event : events) {
      if (const auto found = recorded_.find(SlotOf(event)); found != recorded_.end()) {
        jobs.push_back(found->second);
      }
    }
  }

  void AwaitOnLauncher(int32_t job) {
    int32_t& latest = launcher_saw_[result_.spans[job].engine];
    latest = std::max(latest, job);
  }

  int32_t Submit(const Step& step, Engine engine, double seconds, std::vector<int32_t> after) {
    for (const auto& [other, job] : launcher_saw_) after.push_back(job);
    if (const auto last = last_.find(engine); last != last_.end()) after.push_back(last->second);
    result_.spans.push_back({step.thunk, engine});
    return last_[engine] = timeline_.Submit(engine, seconds, std::move(after));
  }

  void Add(const Step& step) {
    std::vector<int32_t> after;
    AddRecorded(step.load_waits, after);
    for (const int32_t job : std::exchange(after, {})) AwaitOnLauncher(job);
    if (!step.bodies.empty()) return AddControlFlow(step);
    if (step.lane == Lane::kLauncher) return;
    AddRecorded(step.waits, after);
    const Engine engine = kEngineOfLane[IndexOf(step.lane)];
    int32_t job = 0;
    if (const HostCall* start = step.thunk->traits().starts) {
      job = Submit(step, engine, 0, std::move(after));
      calls_[start] = Submit(step, Engine::kHostCompute, SecondsByName(step), {job});
    } else if (const HostCall* done = step.thunk->traits().finishes) {
      AwaitOnLauncher(job = calls_.at(done));
    } else {
      job = Submit(step, engine, Account(step), std::move(after));
    }
    for (const int32_t event : step.records) recorded_[SlotOf(event)] = job;
  }

  void AddControlFlow(const Step& step) {
    std::vector<int32_t> after;
    std::set<Engine> engines;
    ForEachNested(step, [&](const Step& it) {
      AddRecorded(it.waits, after);
      AddRecorded(it.load_waits, after);
      if (it.lane != Lane::kLauncher) engines.insert(kEngineOfLane[IndexOf(it.lane)]);
    });
    double seconds = SecondsByName(step);
    if (engines.contains(Engine::kDiskRead) || engines.contains(Engine::kDiskWrite)) {
      if (!nested_.contains(&step)) nested_.emplace(&step, PredictBodies(step));
      const DiskPrediction& inner = nested_.at(&step);
      seconds = std::max(seconds, inner.seconds);
      result_.read_bytes += inner.read_bytes;
      result_.written_bytes += inner.written_bytes;
      engines.insert({Engine::kDiskRead, Engine::kDiskWrite});
    }
    for (const Engine engine : engines) {
      if (const auto last = last_.find(engine); last != last_.end()) after.push_back(last->second);
    }
    const int32_t job = Submit(step, Engine::kCompute, seconds, std::move(after));
    for (const Engine engine : engines) last_[engine] = job;
    ForEachNested(step, [&](const Step& it) {
      for (const int32_t event : it.records) {
        const PlannedEvent& ring = schedule_.events[event];
        for (int32_t slot = 0; slot < ring.count; ++slot) recorded_[ring.first_slot + slot] = job;
      }
    });
  }

  DiskPrediction PredictBodies(const Step& step) const {
    const auto simulate = [&](absl::Span<const std::vector<Step>> bodies, int64_t iterations) {
      return Simulation(predictor_, schedule_, nested_).Run(bodies, iterations);
    };
    const std::optional<LoopTraits> loop = step.thunk->traits().loop;
    DiskPrediction whole;
    if (!loop) {
      for (const std::vector<Step>& branch : step.bodies) {
        DiskPrediction taken = simulate({&branch, 1}, 1);
        if (taken.seconds >= whole.seconds) whole = std::move(taken);
      }
    } else {
      const int64_t trips = loop->trip_count.value_or(kAssumedTripCount);
      whole = simulate(step.bodies, std::min(trips, kSimulatedIterations));
      const DiskPrediction less =
          trips > kSimulatedIterations ? simulate(step.bodies, kSimulatedIterations - 1) : whole;
      for (double DiskPrediction::* field : {&DiskPrediction::seconds, &DiskPrediction::read_bytes,
                                             &DiskPrediction::written_bytes}) {
        whole.*field += (whole.*field - less.*field) * (trips - kSimulatedIterations);
      }
    }
    whole.spans = {};
    return whole;
  }

  double SecondsByName(const Step& step) const {
    const auto found = predictor_.step_seconds_.find(step.thunk->name());
    return found != predictor_.step_seconds_.end() ? found->second : 0;
  }

  // Counts the step's bytes, and gives its time. A copy may be only a piece of its instruction.
  double Account(const Step& step) {
    if (const auto* disk = dynamic_cast<const DiskThunk*>(step.thunk)) {
      const bool reads = step.lane == Lane::kDiskRead;
      (reads ? result_.read_bytes : result_.written_bytes) += disk->drive_bytes();
      return hardware_.disk_seconds +
             disk->drive_bytes() / (reads ? hardware_.disk_read_rate : hardware_.disk_write_rate);
    }
    const std::optional<int64_t> bytes = CopiedBytes(*step.thunk);
    if (!bytes) return SecondsByName(step);
    switch (step.lane) {
      case Lane::kHostToDevice:
        return hardware_.transfer_seconds + *bytes / hardware_.host_to_device_rate;
      case Lane::kDeviceToHost:
        return hardware_.transfer_seconds + *bytes / hardware_.device_to_host_rate;
      default:
        return hardware_.launch_seconds + 2.0 * *bytes /
                                              (step.lane == Lane::kCompute
                                                   ? hardware_.memory_rate
                                                   : hardware_.host_memory_rate);
    }
  }

  const DiskPredictor& predictor_;
  const Hardware& hardware_;
  const Schedule& schedule_;
  Nested& nested_;
  Timeline timeline_;
  int64_t iteration_ = 0;
  absl::flat_hash_map<int64_t, int32_t> recorded_;  // Jobs, by the slot of an event.
  absl::flat_hash_map<Engine, int32_t> last_;
  absl::flat_hash_map<Engine, int32_t> launcher_saw_;
  absl::flat_hash_map<const HostCall*, int32_t> calls_;
  DiskPrediction result_;  // A span for each job.
};

DiskPredictor::DiskPredictor(const Module& module, const CompileOptions& options)
    : hardware_(options.target.hardware) {
  const MemoryUsage memory(module);
  const Predictor predictor(memory, options);
  module_seconds_ = predictor.of(module.entry()).seconds;
  for (const auto& flow : memory.flows().callees_first()) {
    for (const FlowStep& step : flow->steps()) {
      step_seconds_[step.instruction->name()] = predictor.Seconds(*flow, step);
    }
  }
}

DiskPrediction DiskPredictor::Predict(const Program& program) const {
  const Schedule schedule = PlanWaits(StepsOf(program.thunks));
  Simulation::Nested nested;
  DiskPrediction prediction = Simulation(*this, schedule, nested).Run({&schedule.steps, 1}, 1);
  prediction.seconds = std::max(prediction.seconds, module_seconds_);
  return prediction;
}

}  // namespace ferry
