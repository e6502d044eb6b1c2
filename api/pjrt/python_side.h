// The plugin's link to ferry/_plugin.py, which reads StableHLO for it with jaxlib's converter.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "ferry/api/pjrt/objects.h"

namespace ferry::pjrt {

using Options = std::map<std::string, std::string>;

struct Translation {
  std::string hlo;
  // By number, for those that are not on the device.
  std::map<int64_t, MemoryKind> parameter_kinds;
  std::map<int64_t, MemoryKind> result_kinds;
  Options options;  // The user's `compiler_options`.

  // The ids of the devices, by rank. Empty if it is left open.
  Dims devices;
  int64_t replicas = 1;
  std::string assignment;  // The same as a DeviceAssignmentProto.
  // With several partitions: a module in MLIR's text that has only the shardings of the parameters
  // and results, which JAX asks for in that form.
  std::string shardings;
};

// With no program, gives only what the options say.
absl::StatusOr<Translation> Translate(std::string_view stablehlo, std::string_view compile_options);
const std::array<int64_t, 3>& StablehloVersion();

// Runs `work` without Python's lock, which jaxlib holds in some calls that may have to wait for a
// run, and so for its callbacks.
void WithoutPython(absl::FunctionRef<void()> work);

// While the result lives, Python keeps the functions that `program` calls back.
std::shared_ptr<const void> KeepCallbacks(const Program& program);

// JAX takes only NumPy's arrays, so for an array in a file Python passes an empty stand-in, and
// offers the real one under the stand-in's address. Takes that offer; null for any other address.
DiskArrayPtr TakeOffer(const void* stand_in);

// For Python's questions about the devices, and its wait at exit.
void SetCurrentClient(PJRT_Client* client);
void ForgetClient(const PJRT_Client* client);

}  // namespace ferry::pjrt
