#include "ferry/runtime/device/random_counter.h"

#include <array>
#include <atomic>
#include <cstring>

#include "absl/strings/numbers.h"
#include "ferry/runtime/device/on_host.h"
#include "ferry/support/strings.h"

namespace ferry {

absl::Status AdvanceRandomCounter(const CustomCall& call) {
  static std::atomic<uint64_t> counter = 0;
  std::array<uint64_t, 2> state = {};
  int64_t steps = 0;
  if (!absl::SimpleAtoi(ToAbsl(call.config), &steps) || call.results.size() != 1 ||
      call.results[0].memory.size != sizeof(state)) {
    return absl::InvalidArgumentError(
        "expected a count as the backend_config, and a u64[2] result");
  }
  state[0] = counter.fetch_add(steps);
  return RunOnHostNow(call.stream, {}, {call.results[0].memory},
                      [&](auto /*inputs*/, auto outputs) {
                        std::memcpy(outputs[0], state.data(), sizeof(state));
                        return absl::OkStatus();
                      });
}

}  // namespace ferry
