#include "ferry/support/out_of_memory.h"

namespace ferry {
namespace {

const auto* const kOutOfMemory = new absl::Status(absl::ResourceExhaustedError(
    "out of memory: the system gave this process no more; see ulimit -v"));

}  // namespace

const absl::Status& OutOfProcessMemory() { return *kOutOfMemory; }

}  // namespace ferry
