// Where a compiled module's memory and time go, for people. Times are predicted.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ferry/api/report/plan_summary.h"
#include "ferry/ir/memory_space.h"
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
    // Those of them that move or read the same argument, or none.
    struct Part {
      std::optional<int32_t> argument;
      int64_t count = 0;
      int64_t bytes = 0;
      double seconds = 0;
    };

    std::string description;
    std::string reason;  // Why a transfer is not hidden.
    int64_t count = 0;
    int64_t bytes = 0;
    double seconds = 0;
    std::vector<Part> parts;
  };
  struct Span {
    std::optional<Engine> engine;  // Unset for the device's compute.
    double begin = 0;
    double end = 0;
    bool is_recomputed = false;
    std::string description;          // The step, and on a second line its origin if it has one.
    std::optional<int32_t> argument;  // The one that it moves, or the largest that it reads.
    std::optional<int64_t> slice;     // Along the first axis of an argument, if it reads just one.
    bool is_nested = false;           // In a loop or a conditional.
    // For the later iterations of a long loop, how many spans before this one are its first ones.
    int64_t continued_spans = 0;
    double busy = 1;  // The share of it that is work, where the disk draws a loop out.
  };
  // Live bytes up to this time, since the sample before.
  struct Sample {
    double time = 0;
    int64_t device_bytes = 0;
    int64_t host_bytes = 0;
  };
  struct Argument {
    std::string name;
    std::string shape;
    int64_t bytes = 0;
    MemorySpace home = MemorySpace::kDevice;
  };
  struct Loop {
    std::string description;
    std::optional<int64_t> iterations;
    double begin = 0;
    double end = 0;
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
  std::vector<Argument> arguments;     // By leaf.
  std::vector<Loop> loops;             // The outermost ones.
};

// `program` was lowered from `module`.
Report MakeReport(const Module& module, const Program& program, const CompileOptions& options);
Report MakeReport(const Module& module, const Program& program, const CompileOptions& options,
                  Plan plan);

std::string ToText(const Report& report);
// One page that loads nothing else.
std::string ToHtml(const Report& report);

}  // namespace ferry
