// One way to run one GemmDescriptor through cuBLASLt.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "ferry/runtime/library/libraries.h"
#include "ferry/runtime/library/vendor_handle.h"
#include "ferry/runtime/platforms/cuda/make_gemm_pointers.h"
#include "ferry/support/math.h"

namespace ferry {

// The library as one device uses it. Its handle may serve several threads and streams at once.
struct CublasLtContext {
  static absl::StatusOr<std::unique_ptr<CublasLtContext>> Create(Device& device);

  Device& device;
  vendor::CublasLt api{};
  vendor::OwnedHandle handle;
  std::optional<KernelFor<MakeGemmPointersKernel>> make_pointers;
};

// The groups of a grouped product take turns on this many streams, so that one's last tiles do not
// leave most of the card idle.
inline constexpr int kCudaGemmStreams = 4;

class CublasLtPlan {
 public:
  // How the groups of a batch with two levels are run.
  enum class Batching : uint8_t { kCallPerGroup, kPointerTables };

  static constexpr int64_t kMaxBatch = 65535;  // Of one call: the limit of a grid's third side.
  static constexpr int64_t kMaxScratchBytes = 32 * kMiB;
  static bool MayUseTables(const GemmDescriptor& gemm) {
    return gemm.outer > 1 && gemm.outer * gemm.batch <= kMaxBatch && !gemm.has_epilogue();
  }

  // At most `count`, the most promising first, for matrices aligned to `alignment` bytes. They
  // use at most `scratch_bytes`, and no more than CudaGemmScratchBytes.
  static absl::StatusOr<std::vector<CublasLtPlan>> Suggest(
      const CublasLtContext& context, const GemmDescriptor& gemm, Batching batching,
      uint32_t alignment, int count, int64_t scratch_bytes = kMaxScratchBytes);

  absl::Status Enqueue(Stream& stream, const GemmBuffers& buffers) const;

 private:
  struct Problem;

  CublasLtPlan(std::shared_ptr<const Problem> problem, const vendor::CublasLt::Algorithm& algorithm)
      : problem_(std::move(problem)), algorithm_(algorithm) {}
  absl::Status Call(Stream& stream, const GemmBuffers& buffers) const;

  std::shared_ptr<const Problem> problem_;
  vendor::CublasLt::Algorithm algorithm_;
};

}  // namespace ferry
