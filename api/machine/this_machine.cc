#include "ferry/api/machine/this_machine.h"

#include <algorithm>
#include <fstream>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "ferry/runtime/program/errors.h"
#include "ferry/support/environment.h"
#include "ferry/support/files.h"
#include "ferry/support/math.h"
#include "ferry/support/physical_memory.h"
#include "ferry/support/strings.h"
#include "ferry/support/thread_pool.h"
#include "ferry/support/words.h"

namespace ferry {
namespace {

// What does not change while the device is open.
struct Descriptions {
  static absl::StatusOr<std::unique_ptr<Descriptions>> Create(Device& device) {
    auto made = std::make_unique<Descriptions>();
    FERRY_ASSIGN_OR_RETURN(made->own, AssumedMachine(device.description()));
    if (const auto measured = ReadCalibration(device.description()); !measured.ok()) {
      device.WarnIfError(WithContext("ignoring the calibration", measured.status()));
    } else if (measured->has_value()) {
      made->own = **measured;
    }
    if (const std::string name = EnvironmentVariable("FERRY_MACHINE"); !name.empty()) {
      const absl::StatusOr<MachineDescription> other = FindMachine(name);
      FERRY_RETURN_IF_ERROR(WithContext("FERRY_MACHINE", other.status()));
      made->other = *other;
    }
    return made;
  }

  MachineDescription own;
  std::optional<MachineDescription> other;
};

absl::Status SetSizes(Device& device, Hardware& hardware) {
  hardware.memory_bytes = hardware.host_memory_bytes = hardware.total_memory_bytes = 0;
  FERRY_ASSIGN_OR_RETURN(const std::optional<int64_t> free_bytes, device.FreeMemory());
  if (!free_bytes) {
    hardware.total_memory_bytes = LessHeadroom(PhysicalMemoryBytes());
    return absl::OkStatus();
  }
  // What is pinned already is either idle, or arguments, which count towards a program.
  FERRY_ASSIGN_OR_RETURN(const PoolCounters pinned,
                         device.default_pool(MemorySpace::kHost).Counters());
  hardware.memory_bytes = LessHeadroom(*free_bytes);
  hardware.host_memory_bytes = LessHeadroom(PinnableMemoryBytes() + pinned.reserved);
  return absl::OkStatus();
}

}  // namespace

std::string CpuName() {
  std::ifstream lines("/proc/cpuinfo");
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("model name")) continue;
    return std::string(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
  }
  return "CPU";
}

std::string CalibrationPath(const DeviceDescription& device) {
  const std::string configuration = EnvironmentVariable("XDG_CONFIG_HOME");
  if (configuration.empty() && EnvironmentVariable("HOME").empty()) return "";
  const std::string name =
      absl::AsciiStrToLower(Cat(device.name, " ", CpuName(), " x", UsableCoreCount()));
  return Cat(configuration.empty() ? Cat(EnvironmentVariable("HOME"), "/.config") : configuration,
             "/ferry/", JoinWords(name, "-"), ".json");
}

absl::StatusOr<std::optional<MachineDescription>> ReadCalibration(const DeviceDescription& device) {
  const std::string path = CalibrationPath(device);
  const absl::StatusOr<std::string> text = ReadFile(path);
  if (absl::IsNotFound(text.status())) return std::nullopt;
  FERRY_RETURN_IF_ERROR(text.status());
  const absl::StatusOr<MachineDescription> machine = ParseMachine(*text);
  FERRY_RETURN_IF_ERROR(WithContext(path, machine.status()));
  if (machine->target.name == device.target) return *machine;
  return absl::InvalidArgumentError(
      Cat(path, ": the target is ", machine->target.name, ", expected ", device.target));
}

absl::StatusOr<MachineDescription> AssumedMachine(const DeviceDescription& device) {
  if (!IsCpu(device.platform)) {
    return DescribeCard(device.name, device.target, device.core_count, device.memory_rate);
  }
  FERRY_ASSIGN_OR_RETURN(Target target, Target::FromName(device.target));
  return MachineDescription{device.name, "a guess from the count of cores", std::move(target)};
}

absl::StatusOr<MachineDescription> MachineOf(Device& device) {
  FERRY_ASSIGN_OR_RETURN(const Descriptions* known, device.State<Descriptions>());
  MachineDescription machine = known->own;
  FERRY_RETURN_IF_ERROR(SetSizes(device, machine.target.hardware));
  if (known->other) {
    PlanAsFor(known->other->target.hardware, machine.target.hardware);
    machine.source = Cat("FERRY_MACHINE: ", known->other->name, ", ", known->other->source);
  }
  return machine;
}

void PlanAsFor(const Hardware& other, Hardware& hardware) {
  const Hardware own = std::exchange(hardware, other);
  for (int64_t Hardware::* size :
       {&Hardware::memory_bytes, &Hardware::host_memory_bytes, &Hardware::total_memory_bytes}) {
    if (own.*size > 0 && (other.*size == 0 || own.*size < other.*size)) hardware.*size = own.*size;
  }
}

// The rounding keeps plans, and so the keys of caches, from changing with every megabyte that
// others use. Zero would mean no bound.
int64_t LessHeadroom(int64_t free_bytes) {
  constexpr int64_t kGranule = 256 * kMiB;
  const int64_t usable = free_bytes - std::max(free_bytes / 32, std::min(free_bytes / 4, kGiB));
  return usable > kGranule ? usable / kGranule * kGranule : std::max<int64_t>(usable, 1);
}

}  // namespace ferry
