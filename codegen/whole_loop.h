// A loop of tiny steps, described so that the CPU can run all of it in one function.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ferry/runtime/program/steps/control_flow.h"

namespace ferry {

struct WholeLoop {
  // A start of a box, which is clamped and then counts in bytes.
  struct Offset {
    ScalarExprPtr start;
    int64_t highest = 0;
    int64_t stride = 0;
  };
  struct Address {
    Slice slice;
    std::vector<Offset> offsets;
  };
  struct Step {
    // A test ends the loop unless its scalar holds.
    enum class Kind : uint8_t { kCall, kCopy, kBranch, kTest };
    Kind kind = Kind::kCall;
    std::string kernel;
    std::vector<Address> addresses;  // A call's arguments, or from and to.
    int64_t size = 0;
    ScalarExprPtr scalar;  // The number of a branch, or whether the loop goes on.
    std::vector<std::vector<Step>> branches;
  };

  // Unset unless `loop` has only one-block kernels, short copies and conditionals, and few of them.
  static std::optional<WholeLoop> Of(const WhileThunk& loop);

  int32_t number = 0;
  std::vector<Step> steps;  // Of one iteration.
  std::vector<std::string> callees;
  LoopKernel kernel;             // Without a name.
  std::vector<bool> is_written;  // By region.
  std::string key;               // Equal for loops that would get the same code.
};

}  // namespace ferry
