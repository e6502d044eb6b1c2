// What the PJRT C API's handles stand for.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "ferry/api/compiled_module.h"
#include "ferry/runtime/collectives/job.h"
#include "ferry/runtime/residence/managed_device.h"
#include "pjrt_c_api.h"

namespace ferry::pjrt {

// In the order of PJRT_Device::memories. All host memory is pinned, whatever its kind.
enum class MemoryKind : uint8_t { kDevice, kPinnedHost, kUnpinnedHost };
inline constexpr std::array<std::string_view, 3> kMemoryKindNames = {"device", "pinned_host",
                                                                     "unpinned_host"};

inline MemorySpace SpaceOf(MemoryKind kind) {
  return kind == MemoryKind::kDevice ? MemorySpace::kDevice : MemorySpace::kHost;
}

// What JAX knows of an executable beyond its program.
struct Interface {
  std::vector<MemoryKind> result_kinds;
  std::vector<bool> donated;  // For each parameter, even if no result can take its memory.
  std::string fingerprint;
  std::string spill_directory;  // If it is not the client's.
  std::string compile_options;  // As they came, to be given back.
  std::string shardings;        // See Translation.
};

// Shared by all handles to one executable.
struct Compiled {
  std::unique_ptr<CompiledModule> module;
  Interface interface;
  int64_t replicas = 1;
  int64_t partitions = 1;
  std::shared_ptr<const void> callbacks;  // Keeps Python's functions registered.

  // The results, in the forms in which they are asked for.
  std::vector<Shape> result_shapes;
  std::vector<PJRT_Buffer_Type> result_types;
  std::vector<int64_t> result_dims;
  std::vector<size_t> result_ranks;
  std::vector<const char*> kind_names;
  std::vector<size_t> kind_name_sizes;
};

}  // namespace ferry::pjrt

// NOLINTBEGIN(readability-identifier-naming): the API's names.
struct PJRT_Error {
  absl::Status status;
};

struct PJRT_Event {
  std::shared_ptr<ferry::Completion> completion;
};

struct PJRT_DeviceDescription {
  int id = 0;
  int process = 0;
  std::string kind;
  std::string text;
  std::string short_text;
};

struct PJRT_Memory {
  PJRT_Device* device = nullptr;
  ferry::pjrt::MemoryKind kind = {};
  int id = 0;
  std::string text;
};

struct PJRT_Device {
  PJRT_Memory* memory(ferry::pjrt::MemoryKind kind) { return &memories[static_cast<size_t>(kind)]; }

  PJRT_Client* client = nullptr;
  PJRT_DeviceDescription description;
  int host = 0;                                   // The number of its host's first process.
  std::shared_ptr<ferry::ManagedDevice> managed;  // Null for another process's.
  int ordinal = -1;
  std::array<PJRT_Memory, 3> memories;
  std::vector<PJRT_Memory*> memory_list;
  // Itself, as the list of devices that reach its memories.
  std::array<PJRT_Device*, 1> alone = {};
};

struct PJRT_Client {
  ~PJRT_Client();

  // All devices are alike, so any will do to compile for.
  ferry::Device& any_device() const { return own_devices[0]->managed->executor()->device(); }
  absl::StatusOr<PJRT_Device*> Find(int64_t id) const;
  // Prints the devices' new warnings.
  void ShowWarnings() const;

  std::deque<PJRT_Device> devices;  // Of all processes, by id.
  std::vector<PJRT_Device*> device_list;
  std::vector<PJRT_Device*> own_devices;
  std::vector<PJRT_Memory*> memory_list;
  int process = 0;

  ferry::MemoryLimits limits;  // Of each device.
  std::string spill_directory;
  bool exact_f32 = false;
  std::string version;
  std::optional<uint64_t> shuffle;
  std::atomic<uint64_t> shuffled_runs = 0;

  // Unset with one device.
  std::optional<ferry::Target> joint_target;  // What every process plans joint programs for.
  std::unique_ptr<ferry::Job> job;
  std::mutex launching;  // So that all devices queue their joint runs in one order.
};

struct PJRT_Buffer {
  PJRT_Buffer(PJRT_Memory* memory, ferry::ManagedArrayPtr array);

  // Fails once it has been deleted or donated.
  absl::StatusOr<ferry::ManagedArrayPtr> Get() const;
  void Delete();

  PJRT_Memory* const memory;
  const ferry::ElementType type;
  const ferry::Dims dims;

  mutable std::mutex mutex;
  ferry::ManagedArrayPtr array;
  // External references keep the array alive, and in place, even after a deletion.
  ferry::ManagedArrayPtr lent;
  void* address = nullptr;  // Set while it is anchored.
  ferry::Dims minor_to_major;
};

struct PJRT_Executable {
  std::shared_ptr<const ferry::pjrt::Compiled> compiled;
  PJRT_NamedValue report = {};
};

struct PJRT_LoadedExecutable {
  PJRT_Client* client = nullptr;
  std::shared_ptr<const ferry::pjrt::Compiled> compiled;
  std::string assignment;                   // A DeviceAssignmentProto.
  std::shared_ptr<const ferry::Team> team;  // Null for one device.
  // For each of its devices that is this process's.
  std::vector<PJRT_Device*> devices;
  std::vector<int64_t> ranks;
  std::vector<std::shared_ptr<ferry::ManagedProgram>> programs;
  std::atomic<bool> is_deleted = false;
};
// NOLINTEND(readability-identifier-naming)
