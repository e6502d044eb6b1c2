// What fills a memory space at its peak, in terms that the user knows.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ferry/passes/cost/memory_usage.h"

namespace ferry {

struct PeakBuffer {
  int64_t bytes = 0;
  std::string role;         // "argument", "result", "constant" or "temporary".
  std::string description;  // Of the instruction that defines it.
};

// Largest first. Together they are `memory.peak_bytes()`.
std::vector<PeakBuffer> BuffersAtPeak(const MemoryUsage& memory);

// A line for each of the largest of those, and one for the rest.
std::string ListBuffers(const std::vector<PeakBuffer>& buffers);

// The instruction's op name and line in the user's program. Without those, its name in the text.
std::string DescribeOrigin(const Instruction& instruction);

}  // namespace ferry
