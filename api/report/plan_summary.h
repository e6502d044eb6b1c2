// A report's totals, for programs to read.
#pragma once

#include <cstdint>
#include <string>

#include "ferry/ir/module.h"
#include "ferry/passes/options.h"
#include "ferry/passes/planning/plan.h"
#include "ferry/runtime/program/program.h"

namespace ferry {

// What one run of a compiled module should take. Memory is exact. The rest is predicted, and counts
// a loop of unknown length as kAssumedTripCount iterations, and a conditional's slowest branch.
struct PlanSummary {
  std::string target;
  int64_t device_peak_bytes = 0;
  int64_t host_peak_bytes = 0;
  int64_t h2d_bytes = 0;
  int64_t d2h_bytes = 0;
  double predicted_ms = 0;
  double predicted_compute_ms = 0;
  double predicted_exposed_transfer_ms = 0;
  double predicted_exposed_host_compute_ms = 0;
  int64_t disk_peak_bytes = 0;
  int64_t disk_read_bytes = 0;
  int64_t disk_write_bytes = 0;
  double predicted_exposed_disk_ms = 0;  // What the disk adds to the others.
  // With several, all else is for one of them.
  int64_t devices = 1;
  int64_t sent_bytes = 0;
  double predicted_collective_ms = 0;
  double predicted_exposed_collective_ms = 0;
};

// `program` was lowered from `module`.
PlanSummary SummarizePlan(const Module& module, const Program& program,
                          const CompileOptions& options);

std::string ToJson(const PlanSummary& summary);
// With the decisions, under "plan".
std::string ToJson(const PlanSummary& summary, const Plan& plan);

}  // namespace ferry
