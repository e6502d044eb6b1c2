#include "ferry/tools/ferry-run/doctor.h"

#include <string>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "ferry/api/ferry.h"
#include "ferry/api/machine/this_machine.h"
#include "ferry/codegen/backends/toolchain.h"
#include "ferry/runtime/platforms/cuda/cuda_driver.h"
#include "ferry/runtime/platforms/cuda/cuda_libraries.h"
#include "ferry/runtime/platforms/gpu/nccl_communicator.h"
#include "ferry/runtime/platforms/host/openblas.h"
#include "ferry/runtime/platforms/rocm/hip_driver.h"
#include "ferry/runtime/platforms/rocm/rocm_libraries.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/files.h"
#include "ferry/support/physical_memory.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

class Examination {
 public:
  absl::Status Run() && {
    for (const Platform platform : {Platform::kHost, Platform::kCuda, Platform::kRocm}) {
      Append(text_, Spelling(platform), "\n");
      if (platform == Platform::kHost) {
        Line("CPU", Cat(CpuName(), ", ", FormatByteSize(PhysicalMemoryBytes()), " of memory, ",
                        FormatByteSize(AvailableMemoryBytes()), " available"));
        Library("OpenBLAS", OpenBlas::OpenLibrary(),
                "matrix products need it: install libopenblas0");
      } else if (platform == Platform::kCuda) {
        Library("driver", gpu::OpenCudaDriverLibrary(),
                "for an NVIDIA card, install driver 525 or later");
      } else {
        Library("driver", gpu::OpenHipLibrary(), "for an AMD card, install ROCm 6 or 7");
      }
      Devices(platform);
    }
    FERRY_ASSIGN_OR_RETURN(const auto executor, OpenExecutor());
    Append(text_, "By default Ferry runs on ", Spelling(executor->device().description().platform),
           ".\n");
    FERRY_RETURN_IF_ERROR(WriteFile("-", text_));
    return verdict_;
  }

 private:
  void Line(std::string_view title, std::string_view text) {
    absl::StrAppendFormat(&text_, "  %-12s %s\n", ToAbsl(title),
                          absl::StrReplaceAll(ToAbsl(text), {{"; see 'ferry-run --doctor'", ""}}));
  }

  void File(std::string_view title, const absl::StatusOr<std::string>& path,
            std::string_view remedy = "") {
    Line(title, path.ok() ? *path : Cat("missing: ", path.status().message()));
    if (!path.ok() && !remedy.empty()) Line("", remedy);
  }

  void Library(std::string_view title, const absl::StatusOr<SharedLibrary>& library,
               std::string_view remedy) {
    File(title, library.ok() ? absl::StatusOr<std::string>(library->path()) : library.status(),
         remedy);
  }

  void Devices(Platform platform) {
    constexpr int kMostDevices = 64;
    std::optional<DeviceDescription> first;
    for (int ordinal = 0; ordinal < kMostDevices; ++ordinal) {
      const std::string title = Cat("device ", ordinal);
      const auto device = OpenDevice(platform, {.ordinal = ordinal});
      if (absl::IsNotFound(device.status())) {
        if (ordinal == 0) Line("devices", "none");
        break;
      }
      const absl::Status status = device.ok() ? Describe(title, **device) : device.status();
      if (device.ok() && !first) first = (*device)->description();
      if (status.ok()) continue;
      // A driver that does not start says the same of every number.
      if (!verdict_.ok() && verdict_.message() == status.message()) break;
      Line(title, Cat("cannot be used: ", status.message()));
      verdict_ = status;
    }
    if (first && platform == Platform::kCuda) CudaLibraries(*first);
    if (first && platform == Platform::kRocm) RocmLibraries();
  }

  absl::Status Describe(std::string_view title, Device& device) {
    const DeviceDescription& it = device.description();
    FERRY_ASSIGN_OR_RETURN(const std::optional<int64_t> free_bytes, device.FreeMemory());
    Line(title, Cat(it.name, ", ", it.target, ", ", it.core_count, " cores",
                    free_bytes ? Cat(", ", FormatByteSize(*free_bytes), " free") : ""));
    FERRY_ASSIGN_OR_RETURN(const MachineDescription machine, MachineOf(device));
    const Hardware& sizes = machine.target.hardware;
    Line("  limits", free_bytes
                         ? Cat(FormatByteSize(sizes.memory_bytes), " on the device and ",
                               FormatByteSize(sizes.host_memory_bytes), " on the host, by default")
                         : Cat(FormatByteSize(sizes.total_memory_bytes), " in all, by default"));
    const bool is_calibrated = ReadCalibration(it).value_or(std::nullopt).has_value();
    Line("  rates", Cat(machine.source, is_calibrated ? Cat(", in ", CalibrationPath(it))
                                                      : "; 'ferry-run --calibrate' measures them"));
    for (const std::string& warning : device.TakeWarnings()) Line("  warning", warning);
    return absl::OkStatus();
  }

  void CudaLibraries(const DeviceDescription& device) {
    const std::string remedy =
        Cat("pip install 'ferry[cuda", device.driver_version >= kCuda13 ? 13 : 12, "]'");
    Line("version", Cat("the driver runs CUDA ", gpu::CudaVersionText(device.driver_version)));
    using enum CudaLibrary;
    for (const CudaLibrary library : {kBlasLt, kBlas, kSolver, kFft}) {
      const vendor::LibraryNames names = NamesOf(library, device);
      Library(names.title, SharedLibrary::Open(names.title, names.files), remedy);
    }
    const absl::Status cudnn = LoadCudnn();
    Library("cuDNN", cudnn.ok() ? SharedLibrary::Open("cuDNN", {"libcudnn.so.9"}) : cudnn,
            Cat("attention and convolutions are slower without it: ", remedy));
    Library("NCCL", OpenNccl(Platform::kCuda), Cat("only several GPUs need it: ", remedy));
    File("libdevice", FindLibdevice(), remedy);
  }

  void RocmLibraries() {
    for (const vendor::LibraryNames& names : RocmLibraryNames()) {
      Library(names.title, SharedLibrary::Open(names.title, names.files),
              Cat("install ", names.title, " from ROCm 6 or 7"));
    }
    Library("RCCL", OpenNccl(Platform::kRocm), "only several GPUs need it");
    File("bitcode", FindRocmBitcodeFolder());
    File("linker", FindAmdLinker());
  }

  std::string text_;
  absl::Status verdict_;
};

}  // namespace

absl::Status Doctor() { return Examination().Run(); }

}  // namespace ferry
