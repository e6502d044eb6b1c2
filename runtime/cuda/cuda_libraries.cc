#include "ferry/runtime/cuda/cuda_libraries.h"

#include "ferry/runtime/library/vendor_fft.h"
#include "ferry/runtime/library/vendor_solvers.h"

namespace ferry {
namespace {

constexpr std::string_view kCublasFiles[] = {"libcublas.so.13", "libcublas.so.12"};
constexpr std::string_view kCusolverFiles[] = {"libcusolver.so.12", "libcusolver.so.11"};

struct CudaSolvers final : vendor::VendorSolvers {
  using VendorSolvers::VendorSolvers;

  static absl::StatusOr<std::unique_ptr<CudaSolvers>> Create(Device& device) {
    auto solvers = std::make_unique<CudaSolvers>(device, vendor::kCublas, CusolverNames());
    FERRY_RETURN_IF_ERROR(solvers->LoadBlas({"cuBLAS", kCublasFiles, "cublas", "_v2"}));
    return solvers;
  }
};

struct CufftNames {
  using Plan = int;
  static constexpr std::string_view kTitle = "cuFFT";
  static constexpr std::string_view kPrefix = "cufft";
  static constexpr std::string_view kFiles[] = {"libcufft.so.12", "libcufft.so.11"};
};

}  // namespace

vendor::LibraryNames CusolverNames() { return {"cuSOLVER", kCusolverFiles, "cusolverDn"}; }

absl::StatusOr<SolverLibrary*> CudaSolverLibrary(Device& device) {
  return device.State<CudaSolvers>();
}

absl::StatusOr<FftLibrary*> CudaFftLibrary(Device& device) {
  return device.State<vendor::VendorFft<CufftNames>>();
}

}  // namespace ferry
