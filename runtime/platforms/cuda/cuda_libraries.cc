#include "ferry/runtime/platforms/cuda/cuda_libraries.h"

#include "ferry/runtime/library/vendor_fft.h"
#include "ferry/runtime/library/vendor_solvers.h"

namespace ferry {
namespace {

// Of CUDA 13, and of CUDA 12.
constexpr std::string_view kCublasLtFiles[] = {"libcublasLt.so.13", "libcublasLt.so.12"};
constexpr std::string_view kCublasFiles[] = {"libcublas.so.13", "libcublas.so.12"};
constexpr std::string_view kCusolverFiles[] = {"libcusolver.so.12", "libcusolver.so.11"};
constexpr std::string_view kCufftFiles[] = {"libcufft.so.12", "libcufft.so.11"};

// In the order of CudaLibrary.
constexpr std::array<vendor::LibraryNames, 4> kLibraries = {{
    {"cuBLASLt", kCublasLtFiles, "cublasLt"},
    {"cuBLAS", kCublasFiles, "cublas", "_v2"},
    {"cuSOLVER", kCusolverFiles, "cusolverDn"},
    {"cuFFT", kCufftFiles, "cufft"},
}};

struct CudaSolvers final : vendor::VendorSolvers {
  using VendorSolvers::VendorSolvers;

  static absl::StatusOr<std::unique_ptr<CudaSolvers>> Create(Device& device) {
    auto solvers = std::make_unique<CudaSolvers>(
        device, vendor::kCublas, NamesOf(CudaLibrary::kSolver, device.description()));
    FERRY_RETURN_IF_ERROR(solvers->LoadBlas(NamesOf(CudaLibrary::kBlas, device.description())));
    return solvers;
  }
};

// `kSkipped` counts the newest files that the driver cannot run, as in NamesOf.
template <int kSkipped>
struct CufftNames {
  using Plan = int;
  static constexpr std::string_view kTitle = "cuFFT";
  static constexpr std::string_view kPrefix = "cufft";
  static constexpr auto kFiles = absl::MakeConstSpan(kCufftFiles).subspan(kSkipped);
};

}  // namespace

vendor::LibraryNames NamesOf(CudaLibrary library, const DeviceDescription& device) {
  vendor::LibraryNames names = kLibraries[static_cast<size_t>(library)];
  if (device.driver_version < kCuda13) names.files.remove_prefix(1);
  return names;
}

absl::StatusOr<SolverLibrary*> CudaSolverLibrary(Device& device) {
  return device.State<CudaSolvers>();
}

absl::StatusOr<FftLibrary*> CudaFftLibrary(Device& device) {
  if (device.description().driver_version < kCuda13) {
    return device.State<vendor::VendorFft<CufftNames<1>>>();
  }
  return device.State<vendor::VendorFft<CufftNames<0>>>();
}

}  // namespace ferry
