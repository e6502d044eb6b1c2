#include "ferry/runtime/platforms/rocm/rocm_libraries.h"

#include <cstddef>

#include "ferry/runtime/library/vendor_fft.h"
#include "ferry/runtime/library/vendor_solvers.h"

namespace ferry {
namespace {

// Those of ROCm 7 and 6. Earlier ones have other enumerations of types.
constexpr std::string_view kHipblasFiles[] = {"libhipblas.so.3", "libhipblas.so.2"};
constexpr std::string_view kHipsolverFiles[] = {"libhipsolver.so.1", "libhipsolver.so.0"};
constexpr vendor::LibraryNames kHipblasNames = {"hipBLAS", kHipblasFiles, "hipblas"};
constexpr vendor::LibraryNames kHipsolverNames = {"hipSOLVER", kHipsolverFiles, "hipsolverDn"};

class HipblasGemm final : public GemmLibrary {
 public:
  static absl::StatusOr<std::unique_ptr<HipblasGemm>> Create(Device& device) {
    auto gemm = std::make_unique<HipblasGemm>();
    FERRY_ASSIGN_OR_RETURN(gemm->session_, vendor::Session::Open(device, kHipblasNames));
    SharedLibrary& library = gemm->session_->library();
    // ROCm 7 gave the plain name to what ROCm 6 calls the second version.
    gemm->multiply_ = library.Find<Function>("hipblasGemmStridedBatchedEx_v2");
    if (gemm->multiply_ == nullptr) library.Require("hipblasGemmStridedBatchedEx", gemm->multiply_);
    FERRY_RETURN_IF_ERROR(library.status());
    return gemm;
  }

  absl::Status Multiply(Stream& stream, const GemmDescriptor& gemm,
                        const GemmBuffers& buffers) override {
    if (gemm.has_epilogue()) return absl::UnimplementedError("hipBLAS has no epilogues");
    return session_->On(stream, [&](vendor::Handle handle) {
      for (int64_t group = 0; group < gemm.outer; ++group) {
        FERRY_RETURN_IF_ERROR(MultiplyGroup(handle, gemm, BuffersFrom(gemm, buffers, group, 0)));
      }
      return absl::OkStatus();
    });
  }

 private:
  using Function = vendor::Code(vendor::Handle, int op_a, int op_b, int m, int n, int k,
                                const void* alpha, const void* a, int a_type, int lda,
                                int64_t a_stride, const void* b, int b_type, int ldb,
                                int64_t b_stride, const void* beta, void* c, int c_type, int ldc,
                                int64_t c_stride, int batch, int compute_type, int algorithm);
  static constexpr int kDefaultAlgorithm = 160;

  absl::Status MultiplyGroup(vendor::Handle handle, const GemmDescriptor& gemm,
                             const GemmBuffers& buffers) const {
    const vendor::BlasConstants& constants = vendor::kHipblas;
    const int input = vendor::DataType(gemm.input_type);
    const auto narrow = [](int64_t value) { return static_cast<int>(value); };
    return vendor::Check(
        multiply_(
            handle, constants.operation[gemm.a.transposed], constants.operation[gemm.b.transposed],
            narrow(gemm.m), narrow(gemm.n), narrow(gemm.k), BlasOne(gemm.input_type),
            buffers.a.data, input, narrow(gemm.a.leading), gemm.a.batch_stride, buffers.b.data,
            input, narrow(gemm.b.leading), gemm.b.batch_stride, BlasZero(), buffers.c.data,
            vendor::DataType(gemm.output_type), narrow(gemm.c.leading), gemm.c.batch_stride,
            narrow(gemm.batch), constants.compute[RealTypeOf(gemm.input_type) == ElementType::kF64],
            kDefaultAlgorithm),
        "hipblasGemmStridedBatchedEx");
  }

  std::unique_ptr<vendor::Session> session_;
  Function* multiply_ = nullptr;
};

struct RocmSolvers final : vendor::VendorSolvers {
  using VendorSolvers::VendorSolvers;

  static absl::StatusOr<std::unique_ptr<RocmSolvers>> Create(Device& device) {
    auto solvers = std::make_unique<RocmSolvers>(device, vendor::kHipblas, kHipsolverNames);
    FERRY_RETURN_IF_ERROR(solvers->LoadBlas(kHipblasNames));
    return solvers;
  }
};

struct HipfftNames {
  using Plan = void*;
  static constexpr std::string_view kTitle = "hipFFT";
  static constexpr std::string_view kPrefix = "hipfft";
  static constexpr std::string_view kFiles[] = {"libhipfft.so.0"};
};

}  // namespace

std::array<vendor::LibraryNames, 3> RocmLibraryNames() {
  return {kHipblasNames, kHipsolverNames, {HipfftNames::kTitle, HipfftNames::kFiles}};
}

absl::StatusOr<GemmLibrary*> RocmGemmLibrary(Device& device) { return device.State<HipblasGemm>(); }

absl::StatusOr<SolverLibrary*> RocmSolverLibrary(Device& device) {
  return device.State<RocmSolvers>();
}

absl::StatusOr<FftLibrary*> RocmFftLibrary(Device& device) {
  return device.State<vendor::VendorFft<HipfftNames>>();
}

}  // namespace ferry
