// Turns a failed allocation into a status.
#pragma once

#include <new>

#include "absl/status/status.h"

namespace ferry {

inline constexpr const char* kOutOfMemoryMessage =
    "out of memory: the system gave this process no more; see ulimit -v";

// Made beforehand, since there may be no room for it when it is needed.
const absl::Status& OutOfProcessMemory();

// For where an exception would end the process: a thread's main function, or a call from C.
template <typename Work>
absl::Status CatchingOutOfMemory(const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return OutOfProcessMemory();
  }
}

}  // namespace ferry
