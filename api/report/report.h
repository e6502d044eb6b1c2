// Where a compiled module's memory and time go, for people. Times are predicted.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ferry/api/report/plan_summary.h"
#include "ferry/passes/cost/cost_model.h"
#include "ferry/passes/cost/peak_buffers.h"

namespace ferry {

struct Report {
  struct Space {
    std::optional<int64_t> limit;
    std::vector<PeakBuffer> peak_buffers;
  };
  // Steps of one origin and shape, such as the copies of an unrolled loop's body.
  struct Group {
    std::string description;
    std::string reason;  // Why a transfer is not hidden.
    int64_t count = 0;
    int64_t bytes = 0;
    double seconds = 0;
  };
  struct Span {
    std::optional<Engine> engine;  // Unset for the device's compute.
    double begin = 0;
    double end = 0;
    bool is_recomputed = false;
    std::string description;
  };
  // Live bytes up to this time, since the sample before.
  struct Sample {
    double time = 0;
    int64_t device_bytes = 0;
    int64_t host_bytes = 0;
  };

  std::string name;
  PlanSummary summary;
  Space device;
  Space host;
  // Slowest first.
  std::vector<Group> offloaded;  // Every copy to the host, the user's own too.
  std::vector<Group> recomputed;
  std::vector<Group> exposed;  // With the time for which compute waits.
  std::vector<Span> spans;
  std::vector<Sample> samples;
  Plan plan;
  std::vector<std::string> attention;  // The form that each has, or why it is not fused.
};

// `program` was lowered from `module`.
Report MakeReport(const Module& module, const Program& program, const CompileOptions& options);
Report MakeReport(const Module& module, const Program& program, const CompileOptions& options,
                  Plan plan);

std::string ToText(const Report& report);
// One page that loads nothing else.
std::string ToHtml(const Report& report);

}  // namespace ferry
