#include "ferry/api/plan_summary.h"

#include <nlohmann/json.hpp>

#include "ferry/passes/analysis/prediction.h"
#include "ferry/runtime/execution/footprint.h"

namespace ferry {

PlanSummary SummarizePlan(const Module& module, const Program& program,
                          const CompileOptions& options) {
  const Footprint footprint = FootprintOf(program);
  const MemoryUsage memory(module);
  const Predictor predictor(memory, options);
  const Prediction& prediction = predictor.of(module.entry());
  return {.target = options.target.name,
          .device_peak_bytes = footprint.device_bytes,
          .host_peak_bytes = footprint.host_bytes,
          .h2d_bytes = prediction.host_to_device_bytes,
          .d2h_bytes = prediction.device_to_host_bytes,
          .predicted_ms = 1e3 * prediction.seconds,
          .predicted_compute_ms = 1e3 * prediction.compute_seconds,
          .predicted_exposed_transfer_ms = 1e3 * prediction.exposed_transfer_seconds,
          .predicted_exposed_host_compute_ms = 1e3 * prediction.exposed_host_seconds};
}

std::string ToJson(const PlanSummary& summary) {
  const nlohmann::ordered_json json = {
      {"target", summary.target},
      {"device_peak_bytes", summary.device_peak_bytes},
      {"host_peak_bytes", summary.host_peak_bytes},
      {"h2d_bytes", summary.h2d_bytes},
      {"d2h_bytes", summary.d2h_bytes},
      {"predicted_ms", summary.predicted_ms},
      {"predicted_compute_ms", summary.predicted_compute_ms},
      {"predicted_exposed_transfer_ms", summary.predicted_exposed_transfer_ms},
      {"predicted_exposed_host_compute_ms", summary.predicted_exposed_host_compute_ms}};
  return json.dump(2) + '\n';
}

std::string ToJson(const PlanSummary& summary, const Plan& plan) {
  auto json = nlohmann::ordered_json::parse(ToJson(summary));
  json["plan"] = nlohmann::ordered_json::parse(ToJson(plan));
  return json.dump(2) + '\n';
}

}  // namespace ferry
