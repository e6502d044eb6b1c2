#include "ferry/runtime/device/on_host.h"

#include <map>
#include <vector>

#include "ferry/runtime/device/device.h"
#include "ferry/support/status.h"

namespace ferry {

absl::Status RunOnHostNow(Stream& stream, absl::Span<const DeviceMemory> inputs,
                          absl::Span<const DeviceMemory> outputs, HostWork work) {
  const bool is_cpu = IsCpu(stream.device().description().platform);
  std::map<std::pair<void*, int64_t>, std::vector<std::byte>> copies;
  const auto reachable = [&](const DeviceMemory& memory) -> DeviceMemory {
    if (is_cpu || memory.space == MemorySpace::kHost || memory.size == 0) return memory;
    std::vector<std::byte>& copy = copies[{memory.data, memory.size}];
    copy.resize(memory.size);
    return {copy.data(), memory.size, MemorySpace::kHost};
  };
  // Whatever fails, the copies must not be freed while the stream may use them.
  absl::Status status;
  std::vector<void*> from;
  for (const DeviceMemory& input : inputs) {
    if (from.emplace_back(reachable(input).data) == input.data) continue;
    status.Update(stream.Copy(input, reachable(input)));
  }
  status.Update(stream.Synchronize());
  FERRY_RETURN_IF_ERROR(status);
  std::vector<void*> to;
  for (const DeviceMemory& output : outputs) to.push_back(reachable(output).data);
  FERRY_RETURN_IF_ERROR(work(from, to));
  if (copies.empty()) return status;
  for (const DeviceMemory& output : outputs) {
    if (reachable(output) != output) status.Update(stream.Copy(reachable(output), output));
  }
  status.Update(stream.Synchronize());
  return status;
}

}  // namespace ferry
