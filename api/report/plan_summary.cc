#include "ferry/api/report/plan_summary.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "ferry/api/search/disk_prediction.h"
#include "ferry/ir/devices.h"
#include "ferry/passes/cost/prediction.h"
#include "ferry/runtime/program/footprint.h"

namespace ferry {

PlanSummary SummarizePlan(const Module& module, const Program& program,
                          const CompileOptions& options) {
  const Footprint footprint = FootprintOf(program);
  const MemoryUsage memory(module);
  const Predictor predictor(memory, options);
  const Prediction& prediction = predictor.of(module.entry());
  PlanSummary summary = {
      .target = options.target.name,
      .device_peak_bytes = footprint.device_bytes,
      .host_peak_bytes = footprint.host_bytes,
      .h2d_bytes = prediction.host_to_device_bytes,
      .d2h_bytes = prediction.device_to_host_bytes,
      .predicted_ms = 1e3 * prediction.seconds,
      .predicted_compute_ms = 1e3 * prediction.compute_seconds,
      .predicted_exposed_transfer_ms = 1e3 * prediction.exposed_transfer_seconds,
      .predicted_exposed_host_compute_ms = 1e3 * prediction.exposed_host_seconds,
      .devices = DeviceCount(module),
      .sent_bytes = prediction.sent_bytes,
      .predicted_collective_ms = 1e3 * prediction.network_seconds,
      .predicted_exposed_collective_ms = 1e3 * prediction.exposed_network_seconds};
  if (footprint.disk_bytes == 0) return summary;
  const DiskPrediction disk = DiskPredictor(module, options).Predict(program);
  summary.disk_peak_bytes = footprint.disk_bytes;
  summary.disk_read_bytes = static_cast<int64_t>(std::min(disk.read_bytes, 0x1p62));
  summary.disk_write_bytes = static_cast<int64_t>(std::min(disk.written_bytes, 0x1p62));
  summary.predicted_exposed_disk_ms = 1e3 * (disk.seconds - prediction.seconds);
  summary.predicted_ms = 1e3 * disk.seconds;
  return summary;
}

std::string ToJson(const PlanSummary& summary) {
  nlohmann::ordered_json json = {
      {"target", summary.target},
      {"device_peak_bytes", summary.device_peak_bytes},
      {"host_peak_bytes", summary.host_peak_bytes},
      {"h2d_bytes", summary.h2d_bytes},
      {"d2h_bytes", summary.d2h_bytes},
      {"predicted_ms", summary.predicted_ms},
      {"predicted_compute_ms", summary.predicted_compute_ms},
      {"predicted_exposed_transfer_ms", summary.predicted_exposed_transfer_ms},
      {"predicted_exposed_host_compute_ms", summary.predicted_exposed_host_compute_ms},
      {"disk_peak_bytes", summary.disk_peak_bytes},
      {"disk_read_bytes", summary.disk_read_bytes},
      {"disk_write_bytes", summary.disk_write_bytes},
      {"predicted_exposed_disk_ms", summary.predicted_exposed_disk_ms}};
  if (summary.devices > 1) {
    json["devices"] = summary.devices;
    json["sent_bytes"] = summary.sent_bytes;
    json["predicted_collective_ms"] = summary.predicted_collective_ms;
    json["predicted_exposed_collective_ms"] = summary.predicted_exposed_collective_ms;
  }
  return json.dump(2) + '\n';
}

std::string ToJson(const PlanSummary& summary, const Plan& plan) {
  auto json = nlohmann::ordered_json::parse(ToJson(summary));
  json["plan"] = nlohmann::ordered_json::parse(ToJson(plan));
  return json.dump(2) + '\n';
}

}  // namespace ferry
