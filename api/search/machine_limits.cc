#include "ferry/api/search/machine_limits.h"

#include <algorithm>

#include "ferry/ir/devices.h"
#include "ferry/support/math.h"

namespace ferry {

bool MayOutgrowHost(const Module& module, const CompileOptions& options) {
  constexpr double kRoomForCopies = 4;
  const Hardware& hardware = options.target.hardware;
  const int64_t bound = std::max(hardware.host_memory_bytes, hardware.total_memory_bytes);
  if (bound == 0 || options.plan != nullptr) return false;
  double bytes = 0;
  for (const Computation* computation : module.computations()) {
    for (const Instruction* it : computation->instructions()) bytes += it->shape().byte_size();
  }
  return kRoomForCopies * bytes >
         (hardware.host_memory_bytes > 0 ? hardware.host_memory_bytes : bound);
}

std::optional<CompileOptions> LimitedToHost(const Footprint& footprint, CompileOptions options) {
  const Hardware& hardware = options.target.hardware;
  const int64_t device = footprint.device_bytes;
  const int64_t host = footprint.host_bytes;
  if (!options.host_memory_limit && hardware.host_memory_bytes > 0 &&
      host > hardware.host_memory_bytes) {
    options.host_memory_limit = hardware.host_memory_bytes;
    return options;
  }
  const int64_t total = hardware.total_memory_bytes;
  if (total == 0 || device + host <= total) return std::nullopt;
  // The device and the host are one memory, so moving a value to the host saves nothing unless it
  // goes on to the disk.
  if (!options.device_memory_limit) {
    constexpr int64_t kTotalOverHost = 4;
    const int64_t wanted = options.has_disk() ? total / kTotalOverHost : host;
    options.host_memory_limit =
        std::min({wanted, total, options.host_memory_limit.value_or(total)});
    options.device_memory_limit = total - *options.host_memory_limit;
  } else if (!options.host_memory_limit && *options.device_memory_limit <= total) {
    options.host_memory_limit = total - *options.device_memory_limit;
  } else {
    return std::nullopt;  // The user has asked for more, and may have swap space.
  }
  return options;
}

Hardware ShareOfHost(Hardware hardware, int64_t sharers) {
  for (double* rate :
       {&hardware.host_to_device_rate, &hardware.device_to_host_rate, &hardware.duplex_rate}) {
    *rate /= static_cast<double>(std::min(sharers, hardware.devices_per_link));
  }
  for (double* rate :
       {&hardware.host_memory_rate, &hardware.disk_read_rate, &hardware.disk_write_rate}) {
    *rate /= static_cast<double>(sharers);
  }
  hardware.host_memory_bytes = CeilDiv(hardware.host_memory_bytes, sharers);
  hardware.total_memory_bytes = CeilDiv(hardware.total_memory_bytes, sharers);
  return hardware;
}

CompileOptions OptionsForEachDevice(const Module& module, CompileOptions options) {
  const int64_t sharers = std::min(DeviceCount(module), options.target.hardware.devices_per_host);
  options.target.hardware = ShareOfHost(options.target.hardware, sharers);
  if (options.host_memory_limit) *options.host_memory_limit /= sharers;
  if (options.disk_limit) *options.disk_limit /= sharers;
  return options;
}

}  // namespace ferry
