#include "ferry/passes/target.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "ferry/passes/machine.h"
#include "ferry/support/strings.h"
#include "ferry/support/thread_pool.h"

namespace ferry {
namespace {

Hardware CpuHardware(int cores) {
  const double memory_rate = std::min(12e9 * cores, 80e9);
  const double flops = 60e9 * cores;
  return {.memory_rate = memory_rate,
          .matrix_flops_16bit = flops,
          .matrix_flops_tf32 = flops,
          .matrix_flops_f32 = flops,
          .launch_seconds = 3e-6,
          .host_to_device_rate = 8e9,
          .device_to_host_rate = 8e9,
          .duplex_rate = 8e9,
          .transfer_seconds = 20e-6,
          .host_memory_rate = memory_rate,
          .attention_flops = flops,
          .attention_gradient_flops = flops,
          .convolution_flops = flops,
          .grouped_flops = flops};
}

}  // namespace

Target Target::Cpu() {
  const int cores = UsableCoreCount();
  return {.kind = Kind::kCpu, .name = "host", .core_count = cores, .hardware = CpuHardware(cores)};
}

absl::StatusOr<Target> Target::FromName(std::string_view name) {
  if (name == "host") return Cpu();
  if (name == "simt32" || name == "simt64") {
    return Target{Kind::kSimt, std::string(name), name == "simt32" ? 32 : 64, 4, Cpu().hardware};
  }
  std::set<std::string> names = {"sm_90"};
  for (const MachineDescription& machine : KnownMachines()) {
    Target target = machine.target;
    names.insert(target.name);
    if (name == "sm_90" && target.name == "sm_90a") target.name = name;
    if (target.name == name) return target;
  }
  return absl::InvalidArgumentError(Cat(
      "unknown target '", name, "', expected host, simt32, simt64, ", absl::StrJoin(names, ", ")));
}

}  // namespace ferry
