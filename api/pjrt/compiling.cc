#include "ferry/api/pjrt/compiling.h"

#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "ferry/api/donors.h"
#include "ferry/api/ferry.h"
#include "ferry/api/pjrt/host_arrays.h"
#include "ferry/api/pjrt/options.h"
#include "ferry/api/search/machine_limits.h"
#include "ferry/ir/parser.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/strings.h"

namespace ferry::pjrt {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Interface, result_kinds, donated, fingerprint)

namespace {

constexpr const char* kInterfaceNote = "pjrt_interface";
constexpr const char* kDirectoryNote = "pjrt_spill_directory";
constexpr const char* kShardingsNote = "pjrt_shardings";
constexpr const char* kOptionsNote = "pjrt_compile_options";

// XLA's text has no memory spaces in its header. JAX's parameters and results are all leaves.
absl::Status SetSpaces(const Translation& translation, ModuleHeader& header) {
  const std::vector<ShapeIndex> results = header.result_shape.LeafIndices();
  for (const auto& [number, kind] : translation.parameter_kinds) {
    header.parameter_shapes.at(number).set_space(SpaceOf(kind));
  }
  for (const auto& [number, kind] : translation.result_kinds) {
    header.result_shape.at(results.at(number)).set_space(SpaceOf(kind));
  }
  if (std::ranges::none_of(header.parameter_shapes, &Shape::is_tuple)) return absl::OkStatus();
  return absl::UnimplementedError("Ferry's plugin takes no tuple as a parameter");
}

// The most of these devices that are on one host.
absl::StatusOr<int64_t> MostOnOneHost(const PJRT_Client& client, const Dims& devices) {
  std::map<int, int64_t> counts;
  int64_t most = 1;
  for (const int64_t id : devices) {
    FERRY_ASSIGN_OR_RETURN(const PJRT_Device* device, client.Find(id));
    most = std::max(most, ++counts[device->host]);
  }
  return most;
}

// A function's own limits can only be lower than the client's. Those for the host and the disk are
// divided here among the devices that share a host; the client's are each device's share already.
absl::StatusOr<CompileOptions> OptionsForFunction(PJRT_Client& client,
                                                  const Translation& translation) {
  FERRY_ASSIGN_OR_RETURN(Settings settings,
                         ParseSettings(translation.options, /*of_client=*/false));
  FERRY_ASSIGN_OR_RETURN(
      CompileOptions options,
      OptionsFor(client.any_device(), {.spill_directory = settings.spill_directory}));
  FERRY_ASSIGN_OR_RETURN(const int64_t sharers, MostOnOneHost(client, translation.devices));
  if (translation.devices.size() > 1 && client.joint_target) {
    options.target = *client.joint_target;
    options.target.hardware = ShareOfHost(options.target.hardware, sharers);
    options.target.hardware.devices_per_host = sharers;
    if (settings.limits.host_bytes) *settings.limits.host_bytes /= sharers;
    if (settings.limits.disk_bytes) *settings.limits.disk_bytes /= sharers;
  }
  if (options.spill_directory.empty()) options.spill_directory = client.spill_directory;
  const auto lower = [](std::optional<int64_t> a, std::optional<int64_t> b) {
    return a && b ? std::min(a, b) : std::max(a, b);
  };
  // As the device's size and not as a limit, so that what fits is compiled with no search.
  if (client.limits.device_bytes)
    options.target.hardware.memory_bytes = *client.limits.device_bytes;
  if (settings.limits.device_bytes) {
    options.device_memory_limit = lower(settings.limits.device_bytes, client.limits.device_bytes);
  }
  options.host_memory_limit = lower(settings.limits.host_bytes, client.limits.host_bytes);
  options.disk_limit = lower(settings.limits.disk_bytes, client.limits.disk_bytes);
  options.exact_f32 = client.exact_f32 || settings.exact_f32;
  options.pair_homes = true;
  return options;
}

// The bytes of results that have the shape of an argument which is kept.
int64_t BytesHeldTwice(const Program& program) {
  std::multiset<std::string> kept;
  for (const Allocation& it : program.allocations) {
    if (it.argument && !it.result) {
      kept.insert(program.argument_shapes[*it.argument].ToStringWithoutLayout());
    }
  }
  int64_t bytes = 0;
  for (const Allocation& it : program.allocations) {
    if (!it.result || it.argument) continue;
    if (kept.extract(program.result_shapes[*it.result].ToStringWithoutLayout())) bytes += it.size;
  }
  return bytes;
}

void WarnOfMissingDonation(PJRT_Client& client, const Program& program) {
  // A lone operation is eager code, which has no way to donate.
  if (program.result_shapes.size() < 2 ||
      (program.rehomed_arguments.empty() && program.rehomed_results.empty())) {
    return;
  }
  const int64_t bytes = BytesHeldTwice(program);
  const int64_t quarter_of_device = client.limits.device_bytes.value_or(0) / 4;
  if (bytes == 0 || bytes < quarter_of_device) return;
  client.any_device().Warn(
      Cat("'", program.name, "' holds ", FormatByteSize(bytes),
          " twice, as arguments and as results; if the results replace them, donating them would "
          "save that memory and time"));
}

Loaded LoadOnDevices(PJRT_Client& client, std::shared_ptr<const Compiled> compiled,
                     const Translation& placement) {
  const std::shared_ptr<const Program>& program = compiled->module->program();
  auto loaded = std::make_unique<PJRT_LoadedExecutable>();
  loaded->client = &client;
  loaded->assignment = placement.assignment;
  const Dims& ids = placement.devices;
  if (ids.size() > 1) loaded->team = std::make_shared<Team>(*program, ids);
  for (int64_t rank = 0; rank < std::max<int64_t>(std::ssize(ids), 1); ++rank) {
    FERRY_ASSIGN_OR_RETURN(PJRT_Device * device,
                           ids.empty() ? client.own_devices[0] : client.Find(ids[rank]));
    if (device->managed == nullptr) continue;
    loaded->devices.push_back(device);
    loaded->ranks.push_back(rank);
    FERRY_ASSIGN_OR_RETURN(loaded->programs.emplace_back(), device->managed->Load(program));
  }
  loaded->compiled = std::move(compiled);
  client.ShowWarnings();
  return loaded;
}

Loaded Finish(PJRT_Client& client, std::unique_ptr<CompiledModule> module, Interface interface,
              const Translation& placement) {
  const Program& program = *module->program();
  if (interface.result_kinds.size() != program.result_shapes.size() ||
      interface.donated.size() != program.argument_shapes.size()) {
    return absl::InvalidArgumentError("the executable's description does not suit its program");
  }
  auto compiled = std::make_shared<Compiled>();
  compiled->replicas = placement.replicas;
  compiled->partitions = std::max<int64_t>(std::ssize(placement.devices) / placement.replicas, 1);
  compiled->callbacks = KeepCallbacks(program);
  for (size_t i = 0; i < program.result_shapes.size(); ++i) {
    const MemoryKind kind = interface.result_kinds[i];
    const Shape& shape =
        compiled->result_shapes.emplace_back(program.result_shapes[i].WithSpace(SpaceOf(kind)));
    compiled->result_types.push_back(TypeFor(shape.type()));
    std::ranges::copy(shape.dims(), std::back_inserter(compiled->result_dims));
    compiled->result_ranks.push_back(shape.rank());
    const std::string_view name = kMemoryKindNames.at(static_cast<size_t>(kind));
    compiled->kind_names.push_back(name.data());  // NOLINT(*-stringview-data-usage): with its size.
    compiled->kind_name_sizes.push_back(name.size());
  }
  compiled->module = std::move(module);
  compiled->interface = std::move(interface);
  return LoadOnDevices(client, std::move(compiled), placement);
}

}  // namespace

Loaded Compile(PJRT_Client& client, std::string_view stablehlo, std::string_view compile_options) {
  FERRY_ASSIGN_OR_RETURN(Translation translation, Translate(stablehlo, compile_options));
  FERRY_ASSIGN_OR_RETURN(CompileOptions options, OptionsForFunction(client, translation));
  const std::hash<std::string_view> hash;
  Interface interface = {.fingerprint = Cat(hash(stablehlo), "-", hash(compile_options)),
                         .compile_options = std::string(compile_options),
                         .shardings = translation.shardings};
  if (options.spill_directory != client.spill_directory)
    interface.spill_directory = options.spill_directory;
  FERRY_ASSIGN_OR_RETURN(std::unique_ptr<Module> module,
                         ParseModule({"<jax>", std::move(translation.hlo)}));
  FERRY_RETURN_IF_ERROR(SetSpaces(translation, module->header()));
  interface.donated = PairDonors(module->header());
  interface.result_kinds.resize(module->header().result_shape.leaf_count());
  for (const auto& [number, kind] : translation.result_kinds) interface.result_kinds[number] = kind;

  FERRY_ASSIGN_OR_RETURN(std::unique_ptr<CompiledModule> compiled,
                         CompiledModule::Compile(std::move(module), Compiler(std::move(options))));
  std::cerr << compiled->warnings();
  WarnOfMissingDonation(client, *compiled->program());
  return Finish(client, std::move(compiled), std::move(interface), translation);
}

absl::StatusOr<std::string> Save(const Compiled& compiled) {
  return compiled.module->Save({{kInterfaceNote, nlohmann::json(compiled.interface).dump()},
                                {kOptionsNote, compiled.interface.compile_options},
                                {kShardingsNote, compiled.interface.shardings},
                                {kDirectoryNote, compiled.interface.spill_directory}});
}

Loaded Load(PJRT_Client& client, std::string_view bytes, std::string_view compile_options) {
  const Device& device = client.any_device();
  FERRY_ASSIGN_OR_RETURN(std::unique_ptr<CompiledModule> module,
                         CompiledModule::Load(bytes, device, client.spill_directory));
  // If the function has its own directory, the saved one is right: it is in the key of JAX's cache.
  if (const std::string directory = module->note(kDirectoryNote); !directory.empty()) {
    FERRY_ASSIGN_OR_RETURN(module, CompiledModule::Load(bytes, device, directory));
  }
  Interface interface;
  try {
    nlohmann::json::parse(module->note(kInterfaceNote)).get_to(interface);
  } catch (const nlohmann::json::exception&) {
    return absl::InvalidArgumentError("the executable was not saved through JAX");
  }
  interface.compile_options =
      compile_options.empty() ? module->note(kOptionsNote) : compile_options;
  interface.shardings = module->note(kShardingsNote);
  interface.spill_directory = module->note(kDirectoryNote);
  FERRY_ASSIGN_OR_RETURN(const Translation placement, Translate("", interface.compile_options));
  return Finish(client, std::move(module), std::move(interface), placement);
}

}  // namespace ferry::pjrt
