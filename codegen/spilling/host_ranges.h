// A lowered program's host memory, cut into the ranges that can go to the disk one by one.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ferry/runtime/program/steps/steps.h"

namespace ferry {

// An argument or a result is one range, since its buffer lives in one space. Temporaries are cut
// wherever a use begins or ends, except within an array that a step takes a box of.
struct HostRange {
  Slice bytes;
  // What one run would ask of the disk for it.
  double read_bytes = 0;
  double written_bytes = 0;
  double requests = 0;
  // The most that a step which uses it needs in memory at once. Transfers can do with any size.
  int64_t whole_bytes = 0;
  bool is_divisible = false;  // At any multiple of kBufferAlignment.
};

// Those that can go, in order of their addresses. `steps` are the program's.
std::vector<HostRange> FindHostRanges(const Program& program, const std::vector<StepData>& steps);

// The same copy, if its box is at a constant place and has no gaps.
std::optional<CopyStep> AsPlainCopy(const SliceCopyStep& step);

}  // namespace ferry
