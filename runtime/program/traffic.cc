#include "ferry/runtime/program/traffic.h"

#include "ferry/runtime/program/host_call.h"
#include "ferry/support/math.h"

namespace ferry {

std::optional<int64_t> TrafficOf(const Program& program) {
  constexpr int64_t kBytesPerStep = 2 * kKiB;
  int64_t traffic = 0;
  bool is_bounded = HostPrograms(program).empty();
  ForEachThunk(program.thunks, [&](const Thunk& thunk) {
    is_bounded &= thunk.Bodies().empty() && !thunk.traits().calls_embedder;
    traffic += kBytesPerStep;
    for (const BufferUse& use : thunk.Uses()) traffic += use.slice.size;
  });
  return is_bounded ? std::optional(traffic) : std::nullopt;
}

}  // namespace ferry
