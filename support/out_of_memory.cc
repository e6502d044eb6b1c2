#include "ferry/support/out_of_memory.h"

namespace ferry {
namespace {

const auto* const kOutOfMemory =
    new absl::Status(absl::ResourceExhaustedError(kOutOfMemoryMessage));

}  // namespace

const absl::Status& OutOfProcessMemory() { return *kOutOfMemory; }

}  // namespace ferry
