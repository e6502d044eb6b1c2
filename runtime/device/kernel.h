// Kernels as a device loads and launches them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace ferry {

// A one-dimensional grid. Shared memory is static. On the CPU a block is one task for the thread
// pool; `threads` is 1 there, except in code for the simt platform, which has it compiled in.
struct LaunchDimensions {
  int64_t blocks = 1;
  int64_t threads = 1;
};

struct KernelLaunch {
  std::string kernel;
  LaunchDimensions dimensions;
};

// Runs blocks [begin, end). As in CUDA, `arguments[i]` points to the value of argument i.
using CpuKernelFunction = void (*)(void* const* arguments, int64_t begin, int64_t end);

// Compiled kernels that a device can load.
struct KernelImage {
  enum class Format : uint8_t { kPtx, kAmdCodeObject, kCpuFunctions };

  Format format = Format::kCpuFunctions;
  std::vector<std::string> names;
  std::string code;                          // PTX text, or object code.
  std::vector<CpuKernelFunction> functions;  // For each of `names`.
  std::shared_ptr<const void> owner;         // Keeps `functions` mapped.
};

// A kernel that a device has loaded. It keeps its code loaded, and its device must outlive it.
class Kernel {
 public:
  virtual ~Kernel() = default;
};

}  // namespace ferry
