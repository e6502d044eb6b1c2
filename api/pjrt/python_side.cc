#include "ferry/api/pjrt/python_side.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>
#include <vector>

#include "ferry/api/c/handles.h"
#include "ferry/runtime/execution/run_queue.h"
#include "ferry/runtime/program/host_call.h"
#include "ferry/runtime/program/steps/custom_call_thunk.h"

namespace ferry::pjrt {
namespace {

// Python answers with a description in JSON and the HLO text, or with no description and an error.
using Reply = void (*)(void* context, const char* description, const char* text, size_t size);
using Translator = void (*)(const char* stablehlo, size_t size, const char* options,
                            size_t options_size, Reply reply, void* context);
using Unlocked = void (*)(void (*work)(void*), void* context);

struct PythonSide {
  Translator translate = nullptr;
  Unlocked unlocked = nullptr;
  bool (*is_interrupted)() = nullptr;
  std::array<int64_t, 3> stablehlo_version = {};

  std::mutex mutex;
  std::multiset<std::string> callbacks;  // The configs of all custom calls that may yet run.
  PJRT_Client* client = nullptr;
  std::map<const void*, DiskArrayPtr> offers;
};

PythonSide& Side() {
  static auto* const side = new PythonSide;
  return *side;
}

std::vector<std::shared_ptr<ManagedDevice>> CurrentDevices() {
  const std::scoped_lock lock(Side().mutex);
  std::vector<std::shared_ptr<ManagedDevice>> devices;
  if (Side().client == nullptr) return devices;
  for (const PJRT_Device* device : Side().client->own_devices) devices.push_back(device->managed);
  return devices;
}

void TellJob(void (Job::*message)()) {
  const std::scoped_lock lock(Side().mutex);
  if (Side().client != nullptr && Side().client->job != nullptr) (*Side().client->job.*message)();
}

std::map<int64_t, MemoryKind> KindsFrom(const nlohmann::json& pairs) {
  std::map<int64_t, MemoryKind> kinds;
  for (const auto& [number, name] : pairs.get<std::map<int64_t, std::string>>()) {
    const auto* found = std::ranges::find(kMemoryKindNames, name);
    FERRY_CHECK(found != kMemoryKindNames.end());
    kinds[number] = static_cast<MemoryKind>(found - kMemoryKindNames.begin());
  }
  return kinds;
}

void AddConfigs(const Program& program, std::vector<std::string>& configs) {
  ForEachThunk(program.thunks, [&](const Thunk& thunk) {
    if (const auto* custom = dynamic_cast<const CustomCallThunk*>(&thunk)) {
      configs.push_back(custom->call().config);
    }
  });
  for (const auto& callee : HostPrograms(program)) AddConfigs(*callee, configs);
}

}  // namespace

absl::StatusOr<Translation> Translate(std::string_view stablehlo,
                                      std::string_view compile_options) {
  if (Side().translate == nullptr) {
    return absl::FailedPreconditionError(
        "Ferry's plugin must be loaded through its Python package");
  }
  struct Answer {
    std::optional<std::string> description;
    std::string text = "the conversion to HLO was interrupted";
  } answer;
  const Reply reply = [](void* context, const char* description, const char* text, size_t size) {
    auto& it = *static_cast<Answer*>(context);
    if (description != nullptr) it.description = description;
    it.text.assign(text, size);
  };
  Side().translate(stablehlo.data(), stablehlo.size(), compile_options.data(),
                   compile_options.size(), reply, &answer);
  if (!answer.description) return absl::InvalidArgumentError(answer.text);
  const auto json = nlohmann::json::parse(*answer.description);
  const auto devices = json["devices"].get<std::vector<int64_t>>();
  const auto assignment = json["assignment"].get<std::vector<uint8_t>>();
  return Translation{std::move(answer.text),
                     KindsFrom(json["parameter_kinds"]),
                     KindsFrom(json["result_kinds"]),
                     json["options"].get<Options>(),
                     Dims(devices.begin(), devices.end()),
                     json["replicas"],
                     std::string(assignment.begin(), assignment.end()),
                     json["shardings"]};
}

const std::array<int64_t, 3>& StablehloVersion() { return Side().stablehlo_version; }

void WithoutPython(absl::FunctionRef<void()> work) {
  if (Side().unlocked == nullptr) return work();
  Side().unlocked([](void* it) { (*static_cast<decltype(work)*>(it))(); }, &work);
}

std::shared_ptr<const void> KeepCallbacks(const Program& program) {
  auto configs = std::make_unique<std::vector<std::string>>();
  AddConfigs(program, *configs);
  if (configs->empty()) return nullptr;
  const std::scoped_lock lock(Side().mutex);
  Side().callbacks.insert(configs->begin(), configs->end());
  return {configs.release(), [](const std::vector<std::string>* kept) {
            const std::scoped_lock unlisting(Side().mutex);
            for (const std::string& config : *kept) Side().callbacks.extract(config);
            delete kept;
          }};
}

DiskArrayPtr TakeOffer(const void* stand_in) {
  const std::scoped_lock lock(Side().mutex);
  auto offer = Side().offers.extract(stand_in);
  return offer ? std::move(offer.mapped()) : nullptr;
}

void SetCurrentClient(PJRT_Client* client) {
  const std::scoped_lock lock(Side().mutex);
  Side().client = client;
  for (const PJRT_Device* device : client->own_devices) {
    device->managed->executor()->run_queue().set_impatience(Side().is_interrupted);
  }
}

void ForgetClient(const PJRT_Client* client) {
  const std::scoped_lock lock(Side().mutex);
  if (Side().client == client) Side().client = nullptr;
}

// What ferry/_plugin.py calls.
// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

void ferry_pjrt_attach(Translator translate, Unlocked unlocked, bool (*is_interrupted)(),
                       const int64_t* stablehlo_version) {
  Side().translate = translate;
  Side().unlocked = unlocked;
  Side().is_interrupted = is_interrupted;
  std::copy_n(stablehlo_version, 3, Side().stablehlo_version.begin());
}

// Runs may call Python, so this waits for all of them before Python shuts down. Later exit handlers
// can still compile.
void ferry_pjrt_prepare_for_exit(bool cancels) {
  const std::vector<std::shared_ptr<ManagedDevice>> devices = CurrentDevices();
  for (const auto& device : devices) {
    device->executor()->run_queue().set_impatience(nullptr);
    device->SetCancelled(cancels);
  }
  if (cancels) TellJob(&Job::Cancel);
  for (const auto& device : devices) device->executor()->run_queue().Drain();
  for (const auto& device : devices) device->SetCancelled(false);
  TellJob(&Job::Retire);
  Side().unlocked = nullptr;
}

const char* ferry_pjrt_platform() {
  const std::vector<std::shared_ptr<ManagedDevice>> devices = CurrentDevices();
  const Platform platform =
      devices.empty() ? Platform::kHost : devices[0]->executor()->device().description().platform;
  return Spelling(platform).data();  // NOLINT(*-stringview-data-usage): a string literal.
}

// False unless the buffer is in the user's files.
bool ferry_pjrt_offer(const void* stand_in, const FerryBuffer* buffer) {
  const absl::StatusOr<Buffer> held = buffer->Get();
  if (!held.ok() || !held->shape().on_disk() || !held->disk_array()->is_in_users_files())
    return false;
  const std::scoped_lock lock(Side().mutex);
  Side().offers[stand_in] = held->disk_array();
  return true;
}

// Whether the offer still stood.
bool ferry_pjrt_withdraw(const void* stand_in) { return TakeOffer(stand_in) != nullptr; }

bool ferry_pjrt_uses_callback(const char* name) {
  const std::scoped_lock lock(Side().mutex);
  return Side().callbacks.contains(name);
}

// Waits for its runs, and gives the fields of ferry.MemoryStatistics for one of this process's
// devices. False if there is no such device.
bool ferry_pjrt_statistics(size_t number, int64_t* fields) {
  const std::vector<std::shared_ptr<ManagedDevice>> devices = CurrentDevices();
  if (number >= devices.size()) return false;
  const std::shared_ptr<ManagedDevice>& device = devices[number];
  device->executor()->run_queue().Drain();
  const auto [usage, moved, h2d, d2h, read, written] = device->statistics();
  const SpaceUsage& on_device = usage[MemorySpace::kDevice];
  const SpaceUsage& on_host = usage[MemorySpace::kHost];
  const SpaceUsage& on_disk = usage[MemorySpace::kDisk];
  std::ranges::copy(
      std::array{on_device.bytes, on_device.peak_bytes, on_host.bytes, on_host.peak_bytes, h2d, d2h,
                 moved, on_disk.bytes, on_disk.peak_bytes, read, written},
      fields);
  return true;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace ferry::pjrt
