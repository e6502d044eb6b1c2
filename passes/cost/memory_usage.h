// The memory that a scheduled module keeps live in one space, before buffers are given addresses.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ferry/passes/analysis/buffers/aliasing.h"
#include "ferry/passes/analysis/buffers/dataflow.h"

namespace ferry {

// Whether the buffer has a ring of its own, for the whole of its loop.
bool Rotates(const AliasedBuffer& buffer, const Dataflow& flow);

class MemoryUsage {
 public:
  struct Frame {
    Aliasing aliasing;
    // Live temporaries at each position of the schedule, those of nested computations included.
    std::vector<int64_t> profile;
    int64_t peak = 0;
  };

  explicit MemoryUsage(const Module& module, MemorySpace space = MemorySpace::kDevice);

  MemorySpace space() const { return space_; }
  const ModuleDataflow& flows() const { return flows_; }
  const Frame& of(const Computation* computation) const { return frames_.at(computation); }

  int64_t resident_bytes() const { return resident_bytes_; }  // Arguments, results, constants.
  int64_t peak_bytes() const { return resident_bytes_ + of(entry_).peak; }

 private:
  Frame Measure(const Dataflow& flow);

  const Computation* entry_;
  MemorySpace space_;
  ModuleDataflow flows_;
  absl::flat_hash_map<const Computation*, Frame> frames_;
  int64_t resident_bytes_ = 0;
};

}  // namespace ferry
