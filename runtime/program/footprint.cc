#include "ferry/runtime/program/footprint.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "ferry/runtime/program/host_call.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

absl::Status CheckLimit(MemorySpace space, int64_t needed, std::optional<int64_t> limit) {
  if (!limit || needed <= *limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(Cat(OutOf(space), ": the program needs ",
                                          FormatByteSize(needed), " (", needed,
                                          " bytes), but the limit is ", FormatByteSize(*limit)));
}

}  // namespace

Footprint FootprintOf(const Program& program) {
  Footprint footprint;
  for (const Allocation& allocation : program.allocations) {
    const std::array sums = {&footprint.device_bytes, &footprint.host_bytes, &footprint.disk_bytes};
    static_assert(std::tuple_size_v<decltype(sums)> == kSpaces.size());
    *sums.at(static_cast<size_t>(allocation.space)) += allocation.size;
  }
  // Host programs run one at a time, on their caller's arguments and results.
  int64_t most_temporaries = 0;
  for (const auto& callee : HostPrograms(program)) {
    int64_t temporaries = 0;
    for (const Allocation& allocation : callee->allocations) {
      if (allocation.constants) footprint.host_bytes += allocation.size;
      if (allocation.is_temporary()) temporaries += allocation.size;
    }
    most_temporaries = std::max(most_temporaries, temporaries);
  }
  footprint.host_bytes += most_temporaries;
  return footprint;
}

absl::Status CheckLimits(const Footprint& footprint, const MemoryLimits& limits) {
  FERRY_RETURN_IF_ERROR(
      CheckLimit(MemorySpace::kDevice, footprint.device_bytes, limits.device_bytes));
  FERRY_RETURN_IF_ERROR(CheckLimit(MemorySpace::kHost, footprint.host_bytes, limits.host_bytes));
  return CheckLimit(MemorySpace::kDisk, footprint.disk_bytes, limits.disk_bytes);
}

absl::Status WithPeakBuffers(const Program& program, const absl::Status& status) {
  if (!absl::IsResourceExhausted(status)) return status;
  for (const MemorySpace space : {MemorySpace::kDevice, MemorySpace::kHost}) {
    const std::string& note =
        space == MemorySpace::kHost ? program.host_peak_note : program.device_peak_note;
    if (!note.empty() && absl::StrContains(status.message(), OutOf(space))) {
      return absl::ResourceExhaustedError(Cat(status.message(), "\n", note));
    }
  }
  return status;
}

}  // namespace ferry
