#include "ferry/api/report/exposure.h"

#include <algorithm>
#include <limits>

#include "absl/container/flat_hash_set.h"
#include "ferry/ir/transfers.h"
#include "ferry/passes/cost/cost_model.h"

namespace ferry {
namespace {

class Explainer {
 public:
  Explainer(const Prediction& prediction, const Dataflow& flow, const CompileOptions& options)
      : flow_(flow), options_(options) {
    for (const Prediction::StepTime& time : prediction.steps) {
      ends_[time.instruction].push_back(time.end);
      if (const std::optional<Engine> engine = EngineOf(*time.instruction)) {
        job_ends_.emplace(*engine, time.end);
      } else {
        first_compute_ = std::min(first_compute_, time.begin);
        last_compute_ = std::max(last_compute_, time.end);
      }
    }
  }

  std::string_view Explain(const Prediction::StepTime& time) const {
    if (time.exposed <= 0) return "";
    const Engine engine = *EngineOf(*time.instruction);
    if (engine == Engine::kHostCompute) return "";
    if (!options_.overlap) return "overlap is turned off";
    if (time.end <= first_compute_) return "no compute comes before it";
    if (time.end - time.exposed >= last_compute_) return "no compute comes after it";
    if (job_ends_.contains({engine, time.begin})) return "the link is busy with earlier transfers";
    if (engine == Engine::kHostToDevice ||
        WrappedOperation(*time.instruction).Is(Opcode::kAllGather)) {
      return BeginsWithItsData(time) ? "its data is not ready earlier"
                                     : "there is no device memory to begin it earlier";
    }
    return IsReadAtOnce(time) ? "its result is read at once"
                              : "the device memory that it reads is needed again";
  }

 private:
  bool BeginsWithItsData(const Prediction::StepTime& time) const {
    return std::ranges::any_of(flow_.StepOf(time.instruction)->operands, [&](const ByteView& view) {
      const auto found = ends_.find(flow_.values()[view.value].definer);
      return found != ends_.end() && std::ranges::binary_search(found->second, time.begin);
    });
  }

  bool IsReadAtOnce(const Prediction::StepTime& time) const {
    const FlowStep& store = *flow_.StepOf(time.instruction);
    const auto next = std::ranges::upper_bound(flow_.steps(), store.until, {}, &FlowStep::position);
    return next != flow_.steps().end() &&
           std::ranges::any_of(next->reads, [&](const StepRead& read) {
             return read.bytes.value == store.outputs[0].value;
           });
  }

  const Dataflow& flow_;
  const CompileOptions& options_;
  double first_compute_ = std::numeric_limits<double>::infinity();
  double last_compute_ = 0;
  absl::flat_hash_set<std::pair<Engine, double>> job_ends_;
  absl::flat_hash_map<const Instruction*, std::vector<double>> ends_;  // By iteration.
};

}  // namespace

std::vector<std::string_view> ExplainExposure(const Prediction& prediction, const Dataflow& flow,
                                              const CompileOptions& options) {
  const Explainer explainer(prediction, flow, options);
  std::vector<std::string_view> reasons;
  reasons.reserve(prediction.steps.size());
  for (const Prediction::StepTime& time : prediction.steps) {
    reasons.push_back(explainer.Explain(time));
  }
  return reasons;
}

}  // namespace ferry
