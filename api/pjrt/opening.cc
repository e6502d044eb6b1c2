#include "ferry/api/pjrt/opening.h"

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "ferry/api/ferry.h"
#include "ferry/api/machine/this_machine.h"
#include "ferry/api/pjrt/coordinator.h"
#include "ferry/runtime/device/custom_call_registry.h"
#include "ferry/runtime/program/errors.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/files.h"
#include "ferry/support/network.h"
#include "ferry/support/strings.h"

namespace ferry::pjrt {
namespace {

constexpr const char* kLoopback = "lo";
constexpr int64_t kUnlimited = -1;

struct OwnDevice {
  std::shared_ptr<Executor> executor;
  int ordinal = 0;
};

// What a process tells the others.
struct Introduction {
  std::string host;
  std::string interface;
  std::string version;
  std::vector<std::string> devices;  // Their names.
  std::string machine;
  int64_t device_limit = kUnlimited;
  int64_t host_limit = kUnlimited;  // These two are the whole host's.
  int64_t disk_limit = kUnlimited;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Introduction, host, interface, version, devices, machine,
                                   device_limit, host_limit, disk_limit)

// JAX's persistent cache shares programs among clients whose version is the same text, so this
// names all that a program depends on.
std::string VersionOf(const PJRT_Client& client, const Device& device) {
  const auto spell = [](std::optional<int64_t> limit) { return limit ? Cat(*limit) : "none"; };
  return Cat("Ferry ", FERRY_VERSION, " format ", kProgramFormatVersion, " target ",
             device.description().target, " cpu ", std::hash<std::string>()(DescribeThisCpu()),
             " device limit ", spell(client.limits.device_bytes), " host limit ",
             spell(client.limits.host_bytes), client.exact_f32 ? " exact f32" : "",
             client.spill_directory.empty() && !client.limits.disk_bytes
                 ? ""
                 : Cat(" disk limit ", spell(client.limits.disk_bytes)));
}

// `lax.dce_sink` only keeps its operand from being dead code.
void RegisterSink(Platform device) {
  const auto nothing = [](const CustomCall& /*call*/) { return absl::OkStatus(); };
  for (const Platform platform : {device, Platform::kHost}) {
    RegisterCustomCall("dce_sink", platform, nothing).IgnoreError();  // It may be there already.
  }
}

absl::StatusOr<std::vector<OwnDevice>> OpenDevices(const Settings& settings) {
  std::optional<Platform> platform = settings.platform;
  if (settings.host_devices && !platform) platform = Platform::kHost;
  if (settings.host_devices && !IsCpu(*platform)) {
    return absl::InvalidArgumentError(
        Cat("FERRY_HOST_DEVICES is for the CPU, but FERRY_PLATFORM is ", Spelling(*platform)));
  }
  // Opening a GPU takes some of its memory, so none is opened that belongs to another process.
  int first_ordinal = settings.ordinals ? settings.ordinals->front() : 0;
  absl::StatusOr<std::shared_ptr<Executor>> opened =
      OpenExecutor(platform, {.ordinal = first_ordinal});
  // The platform may turn out to be the CPU, which has only ordinal 0.
  if (!opened.ok() && std::exchange(first_ordinal, 0) != 0) opened = OpenExecutor(platform);
  FERRY_ASSIGN_OR_RETURN(const std::shared_ptr<Executor> first, opened);
  platform = first->device().description().platform;
  const bool is_cpu = IsCpu(*platform);
  std::vector<OwnDevice> devices;
  const auto add = [&](int ordinal) -> absl::Status {
    auto executor = ordinal == first_ordinal
                        ? first
                        : Executor::Open(*platform, {.ordinal = is_cpu ? 0 : ordinal});
    if (executor.ok()) devices.push_back({*executor, ordinal});
    return executor.status();
  };
  if (is_cpu) {
    for (int i = 0; i < settings.host_devices.value_or(1); ++i) FERRY_RETURN_IF_ERROR(add(i));
  } else if (settings.ordinals) {
    for (const int ordinal : *settings.ordinals) FERRY_RETURN_IF_ERROR(add(ordinal));
  } else {
    // One program serves all, so a card of another kind is left out, as is one that will not open.
    for (int ordinal = 0;; ++ordinal) {
      const absl::Status added = add(ordinal);
      if (!absl::IsNotFound(added))
        first->device().WarnIfError(
            WithContext(Cat("leaving out GPU ", ordinal, " and those after it"), added));
      if (!added.ok()) break;
      const DeviceDescription& card = devices.back().executor->device().description();
      if (card.target == first->device().description().target) continue;
      first->device().Warn(
          Cat("leaving out GPU ", ordinal, ", a ", card.name, ", which is unlike GPU 0"));
      devices.pop_back();
    }
  }
  return devices;
}

void Lower(int64_t& limit, int64_t other) {
  if (limit == kUnlimited || (other != kUnlimited && other < limit)) limit = other;
}

absl::StatusOr<int64_t> DeviceLimit(const Settings& settings,
                                    const std::vector<OwnDevice>& devices) {
  int64_t limit = settings.limits.device_bytes.value_or(kUnlimited);
  for (const OwnDevice& own : devices) {
    Device& device = own.executor->device();
    FERRY_ASSIGN_OR_RETURN(const std::optional<int64_t> free_bytes, device.FreeMemory());
    if (free_bytes && !settings.limits.device_bytes) {
      Lower(limit, LessHeadroom(*free_bytes));
    } else if (free_bytes && limit > *free_bytes) {
      device.Warn(Cat("the device limit is ", FormatByteSize(limit), ", but only ",
                      FormatByteSize(*free_bytes), " are free"));
    }
  }
  return limit;
}

absl::StatusOr<std::string> InterfaceOf(const Settings& settings) {
  if (!settings.interface.empty()) {
    const absl::StatusOr<std::string> found = InterfaceNamed(settings.interface);
    return found.ok() ? found : WithContext("FERRY_NETWORK_INTERFACE", found.status());
  }
  return settings.address.empty() ? kLoopback : InterfaceAt(settings.address);
}

absl::StatusOr<Introduction> Introduce(const Settings& settings,
                                       const std::vector<OwnDevice>& devices, bool has_disk) {
  Device& device = devices[0].executor->device();
  FERRY_ASSIGN_OR_RETURN(const MachineDescription machine, MachineOf(device));
  Introduction own = {.host = HostIdentity(),
                      .version = Cat("Ferry ", FERRY_VERSION, " for ", machine.target.name),
                      .machine = ToJson(machine),
                      .host_limit = settings.limits.host_bytes.value_or(kUnlimited),
                      .disk_limit = settings.limits.disk_bytes.value_or(kUnlimited)};
  FERRY_ASSIGN_OR_RETURN(own.interface, InterfaceOf(settings));
  FERRY_ASSIGN_OR_RETURN(own.device_limit, DeviceLimit(settings, devices));
  for (const OwnDevice& it : devices)
    own.devices.push_back(it.executor->device().description().name);
  // Arrays spill only from a host that has a limit. So with a disk, its memory is the default one.
  const Hardware& hardware = machine.target.hardware;
  const int64_t room = hardware.host_memory_bytes > 0
                           ? hardware.host_memory_bytes
                           : hardware.total_memory_bytes -
                                 std::max<int64_t>(own.device_limit, 0) * std::ssize(devices);
  if (has_disk && own.host_limit == kUnlimited && room > 0) own.host_limit = room;
  return own;
}

absl::StatusOr<std::vector<Introduction>> Meet(const Introduction& own, const Settings& settings,
                                               const JobSettings& job) try {
  if (job.store == nullptr) return std::vector{own};
  FERRY_RETURN_IF_ERROR(job.store->Set(IntroductionKey(job.process), nlohmann::json(own).dump()));
  std::vector<Introduction> all;
  for (int process = 0; process < settings.process_count; ++process) {
    FERRY_ASSIGN_OR_RETURN(
        const auto text,
        job.store->Get(IntroductionKey(process),
                       std::min<std::chrono::milliseconds>(job.timeout, std::chrono::hours(24))));
    if (!text) {
      return absl::DeadlineExceededError(
          Cat("process ", process, " has not started Ferry's back end within the timeout of ",
              job.timeout.count() / 1e3, " s"));
    }
    const Introduction& other = all.emplace_back(nlohmann::json::parse(*text).get<Introduction>());
    if (other.version != own.version) {
      return absl::FailedPreconditionError(Cat("process ", process, " has ", other.version,
                                               ", but process ", job.process, " has ",
                                               own.version));
    }
  }
  for (size_t process = 0; process < all.size(); ++process) {
    const auto is_elsewhere = [&](const Introduction& it) {
      return it.host != all[process].host || it.interface != kLoopback;
    };
    if (all[process].interface != kLoopback || std::ranges::none_of(all, is_elsewhere)) continue;
    return absl::FailedPreconditionError(Cat(
        "process ", process,
        " reaches the coordinator by its loopback interface, where the others "
        "cannot reach it; give the coordinator's public address, or set FERRY_NETWORK_INTERFACE"));
  }
  return all;
} catch (const nlohmann::json::exception& error) {
  return absl::FailedPreconditionError(
      Cat("the processes cannot read each other's notes: ", error.what()));
}

// The smallest of each limit and size, so that one plan suits all. A host's devices have equal
// shares.
absl::Status Agree(const std::vector<Introduction>& all, PJRT_Client& client) {
  int64_t device = kUnlimited, host = kUnlimited, disk = kUnlimited;
  for (const Introduction& it : all) {
    int64_t sharers = 0;
    for (const Introduction& other : all)
      sharers += other.host == it.host ? std::ssize(other.devices) : 0;
    Lower(device, it.device_limit);
    if (it.host_limit != kUnlimited) Lower(host, it.host_limit / sharers);
    if (it.disk_limit != kUnlimited) Lower(disk, it.disk_limit / sharers);
  }
  const auto as_limit = [](int64_t it) {
    return it == kUnlimited ? std::nullopt : std::optional(it);
  };
  client.limits = {as_limit(device), as_limit(host), as_limit(disk)};
  if (all.size() == 1 && all[0].devices.size() == 1) return absl::OkStatus();
  for (const Introduction& it : all) {
    FERRY_ASSIGN_OR_RETURN(MachineDescription machine, ParseMachine(it.machine));
    if (client.joint_target) {
      PlanAsFor(client.joint_target->hardware, machine.target.hardware);
      client.joint_target->hardware = machine.target.hardware;
    } else {
      client.joint_target = machine.target;
    }
  }
  return absl::OkStatus();
}

PJRT_Device& AddDevice(PJRT_Client& client, int process, const std::string& name,
                       Platform platform) {
  const int id = static_cast<int>(client.devices.size());
  PJRT_Device& device = client.devices.emplace_back();
  device.client = &client;
  device.description = {id, process, name,
                        Cat("FerryDevice(id=", id, ", ", Spelling(platform), ")"),
                        Cat("ferry:", id)};
  device.alone = {&device};
  client.device_list.push_back(&device);
  return device;
}

void Adopt(PJRT_Device& device, const OwnDevice& own, std::shared_ptr<DiskStore> store) {
  PJRT_Client& client = *device.client;
  device.managed = std::make_shared<ManagedDevice>(own.executor, client.limits, std::move(store));
  device.ordinal = own.ordinal;
  for (size_t i = 0; i < kMemoryKindNames.size(); ++i) {
    const int id = static_cast<int>(device.description.id * kMemoryKindNames.size() + i);
    device.memories[i] = {&device, static_cast<MemoryKind>(i), id,
                          Cat("FerryMemory(id=", id, ", kind=", kMemoryKindNames[i], ")")};
    device.memory_list.push_back(&device.memories[i]);
    client.memory_list.push_back(&device.memories[i]);
  }
  client.own_devices.push_back(&device);
}

}  // namespace

absl::StatusOr<std::unique_ptr<PJRT_Client>> OpenClient(const Settings& settings,
                                                        std::shared_ptr<KeyValueStore> store) {
  FERRY_ASSIGN_OR_RETURN(const std::vector<OwnDevice> devices, OpenDevices(settings));
  Device& first = devices[0].executor->device();
  const Platform platform = first.description().platform;
  RegisterSink(platform);
  auto client = std::make_unique<PJRT_Client>();
  client->process = settings.process;
  client->exact_f32 = settings.exact_f32;
  client->shuffle = settings.shuffle;
  std::shared_ptr<DiskStore> disk;
  if (!settings.spill_directory.empty() && settings.limits.disk_bytes != 0) {
    client->spill_directory = AbsolutePath(settings.spill_directory);
    FERRY_ASSIGN_OR_RETURN(disk, DiskStore::In(client->spill_directory));
    if (std::string warning = disk->warning(); !warning.empty()) first.Warn(std::move(warning));
  }

  FERRY_ASSIGN_OR_RETURN(const Introduction own, Introduce(settings, devices, disk != nullptr));
  JobSettings job = {.process = settings.process,
                     .store = settings.process_count > 1 ? std::move(store) : nullptr,
                     .interface = own.interface};
  job.timeout = settings.collective_timeout.value_or(job.timeout);
  FERRY_ASSIGN_OR_RETURN(const std::vector<Introduction> all, Meet(own, settings, job));
  FERRY_RETURN_IF_ERROR(Agree(all, *client));
  for (int process = 0; process < std::ssize(all); ++process) {
    for (size_t i = 0; i < all[process].devices.size(); ++i) {
      PJRT_Device& device = AddDevice(*client, process, all[process].devices[i], platform);
      device.host = static_cast<int>(
          std::ranges::find(all, all[process].host, &Introduction::host) - all.begin());
      job.process_of_device.push_back(process);
      if (process == settings.process) Adopt(device, devices[i], disk);
    }
  }
  if (client->joint_target) client->job = std::make_unique<Job>(std::move(job));
  client->version = VersionOf(*client, first);
  return client;
}

}  // namespace ferry::pjrt
