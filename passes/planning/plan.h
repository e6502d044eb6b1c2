// All that the planner decides about a module, as plain data. `ferry-opt --emit=plan` prints it.
//
// The decisions are carried out in the order of the lists below. Each names instructions as the
// decisions before it leave them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace ferry {

struct Plan {
  struct Name {
    std::string computation;
    std::string instruction;
  };

  // A member of a TileRegion.
  struct Member {
    std::string instruction;
    int64_t split = 0;
    bool is_output = false;
  };

  // Work on a whole array that moves to where its slices are read or written.
  struct Absorption {
    // With members, a stack whose loop takes them in. Without, a stack to keep in the type that its
    // layers are widened from, or else a value that sinks to its slices.
    Name value;
    std::vector<Member> members;
    std::string summary;
  };

  // A scan whose backward pass starts again from the state before each segment of iterations.
  struct Checkpoint {
    Name stack;  // The update of the scan's first stack, in the forward body.
    int64_t segment = 1;
    std::string summary;
  };

  // A scan that stacks these values of its body, and whose backward pass computes the rest again.
  struct Replay {
    Name stack;
    std::vector<std::string> saved;
    std::string summary;
  };

  struct Tiling {
    std::string computation;
    std::vector<Member> members;
    int64_t tile_units = 1;
    std::string summary;
  };

  // An array that lives on the host, with all of its versions. All others live on the device.
  struct Home {
    int64_t lineage = 0;  // Among those that FindLineages gives.
    int64_t bytes = 0;
    std::vector<int64_t> arguments;  // The leaves that it is, if any.
    std::vector<int64_t> results;
    std::string summary;
  };

  // What the schedule may use. Within it, single idle values are parked or computed again.
  struct Budget {
    std::optional<int64_t> device_bytes;
    int64_t prefetch_bytes = 0;  // Of those, what evictions leave free for transfers to overlap.
    std::optional<int64_t> host_bytes;
    int64_t chunk_bytes = 0;
    bool unrolls = true;
    bool streams = false;  // See ScheduleForPlan.
  };

  // Bytes of a host allocation of the lowered program that live on the disk instead.
  struct Spill {
    int32_t allocation = 0;
    int64_t offset = 0;
    int64_t bytes = 0;
    std::string summary;
  };

  struct Disk {
    std::vector<Spill> spills;
    int64_t staging_bytes = 0;  // Of pinned memory, through which they pass.
  };

  // Whether it changes the program before the schedule.
  bool rewrites() const {
    return !absorptions.empty() || !checkpoints.empty() || !replays.empty() || !tilings.empty() ||
           !homes.empty();
  }

  std::vector<Absorption> absorptions;
  std::vector<Checkpoint> checkpoints;
  std::vector<Replay> replays;
  std::vector<Tiling> tilings;
  std::vector<Home> homes;
  Budget budget;
  Disk disk;
};

inline constexpr int kPlanFormatVersion = 1;

std::string ToJson(const Plan& plan);
absl::StatusOr<Plan> ParsePlan(std::string_view json);

}  // namespace ferry
