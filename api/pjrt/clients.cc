// The client, its devices and their memories.

#include <algorithm>
#include <iostream>
#include <numeric>

#include "ferry/api/pjrt/coordinator.h"
#include "ferry/api/pjrt/opening.h"
#include "ferry/api/pjrt/serving.h"
#include "ferry/runtime/execution/run_queue.h"
#include "ferry/support/strings.h"

PJRT_Client::~PJRT_Client() {
  ferry::pjrt::ForgetClient(this);
  // The runs use the job.
  for (const PJRT_Device* device : own_devices) device->managed->executor()->run_queue().Drain();
}

void PJRT_Client::ShowWarnings() const {
  for (const PJRT_Device* device : own_devices) {
    for (const std::string& warning : device->managed->executor()->device().TakeWarnings()) {
      std::cerr << ferry::Cat("ferry: warning: ", warning, "\n");
    }
  }
}

absl::StatusOr<PJRT_Device*> PJRT_Client::Find(int64_t id) const {
  if (id >= 0 && id < std::ssize(device_list)) return device_list[id];
  return absl::InvalidArgumentError(
      ferry::Cat("there is no device ", id, " among the ", devices.size()));
}

namespace ferry::pjrt {
namespace {

Options OptionsOf(const PJRT_Client_Create_Args& args) {
  Options options;
  for (const PJRT_NamedValue& it : absl::MakeSpan(args.create_options, args.num_options)) {
    std::string& value = options[std::string(it.name, it.name_size)];
    if (it.type == PJRT_NamedValue_kString) value.assign(it.string_value, it.value_size);
    if (it.type == PJRT_NamedValue_kInt64) value = Cat(it.int64_value);
    if (it.type == PJRT_NamedValue_kBool) value = it.bool_value ? "true" : "false";
  }
  return options;
}

absl::Status CreateClient(PJRT_Client_Create_Args& args) {
  FERRY_ASSIGN_OR_RETURN(const Settings settings,
                         ParseSettings(OptionsOf(args), /*of_client=*/true));
  FERRY_ASSIGN_OR_RETURN(std::unique_ptr<PJRT_Client> client,
                         OpenClient(settings, CoordinatorStore(args)));
  SetCurrentClient(client.get());
  client->ShowWarnings();
  args.client = client.release();
  return absl::OkStatus();
}

absl::Status FindOwnDevice(PJRT_Client_LookupAddressableDevice_Args& args) {
  const std::vector<PJRT_Device*>& own = args.client->own_devices;
  const auto found = std::ranges::find(own, args.local_hardware_id, &PJRT_Device::ordinal);
  if (found == own.end()) {
    return absl::InvalidArgumentError(Cat("this process has no device ", args.local_hardware_id));
  }
  args.addressable_device = *found;
  return absl::OkStatus();
}

absl::Status AssignDevices(PJRT_Client_DefaultDeviceAssignment_Args& args) {
  const int count = args.num_replicas * args.num_partitions;
  if (count < 1 || count > args.client->devices.size() || count > args.default_assignment_size) {
    return absl::InvalidArgumentError(
        Cat("cannot assign ", count, " of ", args.client->devices.size(), " devices"));
  }
  std::iota(args.default_assignment, args.default_assignment + count, 0);
  if (count == 1) args.default_assignment[0] = args.client->own_devices[0]->description.id;
  return absl::OkStatus();
}

absl::Status GiveMemoryStatistics(PJRT_Device_MemoryStats_Args& args) {
  if (args.device->managed == nullptr)
    return absl::InvalidArgumentError("the device is another process's");
  const ManagedDevice& managed = *args.device->managed;
  FERRY_ASSIGN_OR_RETURN(
      const PoolCounters pool,
      managed.executor()->device().default_pool(MemorySpace::kDevice).Counters());
  const SpaceUsage usage = managed.statistics().usage[MemorySpace::kDevice];
  args = {.struct_size = args.struct_size,
          .extension_start = args.extension_start,
          .device = args.device,
          .bytes_in_use = usage.bytes,
          .peak_bytes_in_use = usage.peak_bytes,
          .peak_bytes_in_use_is_set = true,
          .bytes_limit = usage.limit.value_or(0),
          .bytes_limit_is_set = usage.limit.has_value(),
          .pool_bytes = pool.reserved,
          .pool_bytes_is_set = true,
          .peak_pool_bytes = pool.reserved_high,
          .peak_pool_bytes_is_set = true};
  return absl::OkStatus();
}

void ServeDevices(PJRT_Api& api) {
  Serve(api.PJRT_DeviceDescription_Id, [](auto& args) { args.id = args.device_description->id; });
  Serve(api.PJRT_DeviceDescription_ProcessIndex,
        [](auto& args) { args.process_index = args.device_description->process; });
  Serve(api.PJRT_DeviceDescription_Attributes, [](auto& args) {
    args.attributes = nullptr;
    args.num_attributes = 0;
  });
  Serve(api.PJRT_DeviceDescription_Kind, [](auto& args) {
    Give(args.device_description->kind, args.device_kind, args.device_kind_size);
  });
  Serve(api.PJRT_DeviceDescription_DebugString, [](auto& args) {
    Give(args.device_description->short_text, args.debug_string, args.debug_string_size);
  });
  Serve(api.PJRT_DeviceDescription_ToString, [](auto& args) {
    Give(args.device_description->text, args.to_string, args.to_string_size);
  });
  Serve(api.PJRT_Device_GetDescription,
        [](auto& args) { args.device_description = &args.device->description; });
  Serve(api.PJRT_Device_IsAddressable,
        [](auto& args) { args.is_addressable = args.device->managed != nullptr; });
  Serve(api.PJRT_Device_LocalHardwareId,
        [](auto& args) { args.local_hardware_id = args.device->ordinal; });
  Serve(api.PJRT_Device_AddressableMemories,
        [](auto& args) { GiveList(args.device->memory_list, args.memories, args.num_memories); });
  Serve(api.PJRT_Device_DefaultMemory,
        [](auto& args) { args.memory = args.device->memory(MemoryKind::kDevice); });
  Serve(api.PJRT_Device_MemoryStats, [](auto& args) { return GiveMemoryStatistics(args); });
}

void ServeMemories(PJRT_Api& api) {
  Serve(api.PJRT_Memory_Id, [](auto& args) { args.id = args.memory->id; });
  Serve(api.PJRT_Memory_Kind_Id,
        [](auto& args) { args.kind_id = static_cast<int>(args.memory->kind); });
  Serve(api.PJRT_Memory_Kind, [](auto& args) {
    Give(kMemoryKindNames[static_cast<size_t>(args.memory->kind)], args.kind, args.kind_size);
  });
  Serve(api.PJRT_Memory_DebugString,
        [](auto& args) { Give(args.memory->text, args.debug_string, args.debug_string_size); });
  Serve(api.PJRT_Memory_ToString,
        [](auto& args) { Give(args.memory->text, args.to_string, args.to_string_size); });
  Serve(api.PJRT_Memory_AddressableByDevices,
        [](auto& args) { GiveList(args.memory->device->alone, args.devices, args.num_devices); });
}

}  // namespace

void ServeClients(PJRT_Api& api) {
  Serve(api.PJRT_Client_Create, [](auto& args) { return CreateClient(args); });
  Serve(api.PJRT_Client_Destroy, [](auto& args) { WithoutPython([&] { delete args.client; }); });
  Serve(api.PJRT_Client_PlatformName,
        [](auto& args) { Give("ferry", args.platform_name, args.platform_name_size); });
  Serve(api.PJRT_Client_PlatformVersion, [](auto& args) {
    Give(args.client->version, args.platform_version, args.platform_version_size);
  });
  Serve(api.PJRT_Client_ProcessIndex,
        [](auto& args) { args.process_index = args.client->process; });
  Serve(api.PJRT_Client_Devices,
        [](auto& args) { GiveList(args.client->device_list, args.devices, args.num_devices); });
  Serve(api.PJRT_Client_AddressableDevices, [](auto& args) {
    GiveList(args.client->own_devices, args.addressable_devices, args.num_addressable_devices);
  });
  Serve(api.PJRT_Client_AddressableMemories, [](auto& args) {
    GiveList(args.client->memory_list, args.addressable_memories, args.num_addressable_memories);
  });
  Serve(api.PJRT_Client_LookupDevice, [](auto& args) -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(args.device, args.client->Find(args.id));
    return absl::OkStatus();
  });
  Serve(api.PJRT_Client_LookupAddressableDevice, [](auto& args) { return FindOwnDevice(args); });
  Serve(api.PJRT_Client_DefaultDeviceAssignment, [](auto& args) { return AssignDevices(args); });
  // jaxlib aborts unless this succeeds. The job has a roll call of its own.
  Serve(api.PJRT_Client_UpdateGlobalProcessInfo, [](auto& /*args*/) {});
  ServeDevices(api);
  ServeMemories(api);
}

}  // namespace ferry::pjrt
