// Chooses a cuBLASLt plan for each distinct product, by timing the candidates if it is large.
#include <algorithm>
#include <bit>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <tuple>
#include <utility>
#include <vector>

#include "ferry/runtime/device/device_memory_handle.h"
#include "ferry/runtime/library/side_streams.h"
#include "ferry/runtime/platforms/cuda/cublas_lt_plan.h"
#include "ferry/runtime/platforms/cuda/cuda_libraries.h"
#include "ferry/support/math.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

constexpr uint64_t kMaxUsefulAlignment = 16;
constexpr double kMinTunedFlops = 1e9;  // Smaller products take about as long as a launch.
constexpr int kTunedSuggestions = 4;
constexpr int kTimingRounds = 3;
constexpr double kMaxTimingMilliseconds = 20;  // No further round starts after this.
constexpr double kSignificantSpeedup = 1.02;   // Less is noise, so the heuristic's order decides.
constexpr size_t kMaxUntunedPlans = 1 << 14;

uint64_t AddressBits(const GemmBuffers& buffers) {
  uint64_t bits = 0;
  for (const DeviceMemory& memory :
       {buffers.a, buffers.b, buffers.c, buffers.addend, buffers.bias}) {
    bits |= reinterpret_cast<uintptr_t>(memory.data);
  }
  return bits;
}

absl::Status NoAlgorithm(const GemmDescriptor& gemm) {
  return absl::UnimplementedError(Cat("cuBLASLt has no algorithm for a ", Spelling(gemm.input_type),
                                      " product with m=", gemm.m, ", n=", gemm.n, " and k=", gemm.k,
                                      gemm.has_epilogue() ? " and an epilogue" : ""));
}

uint32_t AlignmentOf(const GemmDescriptor& gemm, uint64_t address_bits) {
  const auto stride_bits = [](const GemmMatrix& matrix, ElementType type) {
    return (matrix.batch_stride | matrix.outer_stride) * ByteWidth(type);
  };
  address_bits |= stride_bits(gemm.a, gemm.input_type) | stride_bits(gemm.b, gemm.input_type) |
                  stride_bits(gemm.c, gemm.output_type);
  return 1U << std::countr_zero(address_bits | kMaxUsefulAlignment);
}

// Floats of any type that are finite, of either sign and not zero. A card draws less power on
// regular data, and would rank the algorithms at a clock rate that real work does not get.
absl::Status FillWithNoise(Stream& stream, DeviceMemory memory) {
  std::vector<uint16_t> noise(std::min(memory.size, 64 * kKiB) / 2);
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): any sequence will do.
  for (uint16_t& bits : noise) bits = (random() & 0x83ff) | 0x3c00;
  int64_t filled = std::ssize(noise) * 2;
  FERRY_RETURN_IF_ERROR(
      stream.Copy({noise.data(), filled, MemorySpace::kHost}, memory.Part(0, filled)));
  FERRY_RETURN_IF_ERROR(stream.Synchronize());
  for (; filled < memory.size; filled *= 2) {
    const int64_t bytes = std::min(filled, memory.size - filled);
    FERRY_RETURN_IF_ERROR(stream.Copy(memory.Part(0, bytes), memory.Part(filled, bytes)));
  }
  return absl::OkStatus();
}

// Queues all runs before waiting, and the plans take turns, so that neither launch latency nor a
// drifting clock favours one.
absl::StatusOr<std::vector<double>> TimeRound(Stream& stream,
                                              const std::vector<CublasLtPlan>& plans,
                                              const GemmBuffers& buffers) {
  std::vector<std::unique_ptr<Event>> marks(plans.size() + 1);
  for (auto& mark : marks) {
    FERRY_ASSIGN_OR_RETURN(mark, stream.device().CreateEvent(/*for_timing=*/true));
  }
  FERRY_RETURN_IF_ERROR(plans.back().Enqueue(stream, buffers));
  FERRY_RETURN_IF_ERROR(stream.Record(*marks[0]));
  for (size_t i = 0; i < plans.size(); ++i) {
    FERRY_RETURN_IF_ERROR(plans[i].Enqueue(stream, buffers));
    FERRY_RETURN_IF_ERROR(stream.Record(*marks[i + 1]));
  }
  FERRY_RETURN_IF_ERROR(stream.Synchronize());
  std::vector<double> times(plans.size());
  for (size_t i = 0; i < plans.size(); ++i) {
    FERRY_ASSIGN_OR_RETURN(times[i], marks[i + 1]->MillisecondsSince(*marks[i]));
  }
  return times;
}

absl::StatusOr<CublasLtPlan> Fastest(Device& device, const GemmDescriptor& gemm,
                                     std::vector<CublasLtPlan> plans) {
  constexpr int64_t kAlignment = 256;
  const int64_t b_start = RoundUp(gemm.a_bytes(), kAlignment);
  const int64_t c_start = b_start + RoundUp(gemm.b_bytes(), kAlignment);
  const int64_t scratch_start = c_start + RoundUp(gemm.c_bytes(), kAlignment);
  const int64_t scratch_bytes = CudaGemmScratchBytes(gemm);
  const absl::StatusOr<DeviceMemory> memory =
      device.Allocate(scratch_start + scratch_bytes, MemorySpace::kDevice);
  if (absl::IsResourceExhausted(memory.status())) return plans[0];
  FERRY_RETURN_IF_ERROR(memory.status());
  const DeviceMemoryHandle owner(device, *memory);
  const DeviceMemory c = memory->Part(c_start, gemm.c_bytes());
  const GemmBuffers buffers = {.a = memory->Part(0, gemm.a_bytes()),
                               .b = memory->Part(b_start, gemm.b_bytes()),
                               .c = c,
                               .scratch = memory->Part(scratch_start, scratch_bytes),
                               .addend = c,
                               .bias = memory->Part(0, gemm.m * ByteWidth(gemm.output_type))};
  FERRY_ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, device.CreateStream());
  FERRY_RETURN_IF_ERROR(FillWithNoise(*stream, memory->Part(0, scratch_start)));

  // The first run loads a plan's kernel, and is where the library may still turn it down.
  absl::Status refusal;
  std::erase_if(plans, [&](const CublasLtPlan& plan) {
    const absl::Status status = plan.Enqueue(*stream, buffers);
    refusal.Update(status);
    return !status.ok();
  });
  if (plans.empty()) return refusal;

  std::vector<double> least(plans.size(), std::numeric_limits<double>::infinity());
  double spent = 0;
  for (int round = 0; round < kTimingRounds && spent < kMaxTimingMilliseconds; ++round) {
    FERRY_ASSIGN_OR_RETURN(const std::vector<double> times, TimeRound(*stream, plans, buffers));
    for (size_t i = 0; i < plans.size(); ++i) {
      least[i] = std::min(least[i], times[i]);
      spent += times[i];
    }
  }
  size_t best = 0;
  for (size_t i = 1; i < plans.size(); ++i) {
    if (least[i] * kSignificantSpeedup < least[best]) best = i;
  }
  return plans[best];
}

// The products of each group from `first` on, as many as one call takes.
GemmDescriptor PieceOf(GemmDescriptor gemm, int64_t first) {
  gemm.batch = std::min(gemm.batch - first, CublasLtPlan::kMaxBatch);
  return gemm;
}

class CudaGemm final : public GemmLibrary {
 public:
  static absl::StatusOr<std::unique_ptr<CudaGemm>> Create(Device& device) {
    FERRY_ASSIGN_OR_RETURN(const CublasLtContext* context, device.State<CublasLtContext>());
    return std::make_unique<CudaGemm>(*context);
  }
  explicit CudaGemm(const CublasLtContext& context) : context_(context) {}

  absl::Status Prepare(const GemmDescriptor& gemm, uint64_t address_bits) override {
    for (int64_t first = 0; first < gemm.batch; first += CublasLtPlan::kMaxBatch) {
      FERRY_RETURN_IF_ERROR(PlanFor(PieceOf(gemm, first), address_bits).status());
    }
    return absl::OkStatus();
  }

  absl::Status Multiply(Stream& stream, const GemmDescriptor& gemm,
                        const GemmBuffers& buffers) override {
    const uint64_t address_bits = AddressBits(buffers);
    for (int64_t first = 0; first < gemm.batch; first += CublasLtPlan::kMaxBatch) {
      FERRY_ASSIGN_OR_RETURN(const CublasLtPlan* plan, PlanFor(PieceOf(gemm, first), address_bits));
      FERRY_RETURN_IF_ERROR(plan->Enqueue(stream, BuffersFrom(gemm, buffers, 0, first)));
    }
    return absl::OkStatus();
  }

  absl::Status MultiplyAll(Stream& stream, absl::Span<const GemmProduct> products,
                           DeviceMemory scratch) override {
    const int64_t share = scratch.size / kCudaGemmStreams;
    const auto count = static_cast<int>(std::min<size_t>(products.size(), kCudaGemmStreams));
    return side_streams_.Fork(
        stream, count, [&](absl::Span<Stream* const> streams) -> absl::Status {
          FERRY_RETURN_IF_ERROR(context_.device.MakeCurrent());
          for (size_t i = 0; i < products.size(); ++i) {
            const auto turn = static_cast<int64_t>(i % streams.size());
            GemmProduct product = products[i];
            product.buffers.scratch = scratch.Part(turn * share, share);
            FERRY_ASSIGN_OR_RETURN(const CublasLtPlan plan, UntunedPlanFor(product));
            FERRY_RETURN_IF_ERROR(plan.Enqueue(*streams[turn], product.buffers));
          }
          return absl::OkStatus();
        });
  }

 private:
  // For sizes that are known only during a run, which has no time to compare algorithms.
  absl::StatusOr<CublasLtPlan> UntunedPlanFor(const GemmProduct& product) {
    const auto& [gemm, buffers] = product;
    const uint32_t alignment = AlignmentOf(gemm, AddressBits(buffers));
    const std::tuple key(gemm, alignment, buffers.scratch.size);
    const std::scoped_lock lock(untuned_mutex_);
    if (const auto found = untuned_.find(key); found != untuned_.end()) return found->second;
    FERRY_ASSIGN_OR_RETURN(
        const std::vector<CublasLtPlan> plans,
        CublasLtPlan::Suggest(context_, gemm, CublasLtPlan::Batching::kCallPerGroup, alignment, 1,
                              buffers.scratch.size));
    if (plans.empty()) return NoAlgorithm(gemm);
    if (untuned_.size() == kMaxUntunedPlans) untuned_.clear();
    return untuned_.emplace(key, plans[0]).first->second;
  }

  absl::StatusOr<const CublasLtPlan*> PlanFor(const GemmDescriptor& gemm, uint64_t address_bits) {
    FERRY_RETURN_IF_ERROR(context_.device.MakeCurrent());
    const std::pair key(gemm, AlignmentOf(gemm, address_bits));
    const std::scoped_lock lock(mutex_);
    if (const auto found = plans_.find(key); found != plans_.end()) return &found->second;
    FERRY_ASSIGN_OR_RETURN(CublasLtPlan plan, Choose(gemm, key.second));
    return &plans_.emplace(key, std::move(plan)).first->second;
  }

  absl::StatusOr<CublasLtPlan> Choose(const GemmDescriptor& gemm, uint32_t alignment) const {
    using Batching = CublasLtPlan::Batching;
    const bool tuned = gemm.flops() >= kMinTunedFlops;
    const int count = tuned ? kTunedSuggestions : 1;
    FERRY_ASSIGN_OR_RETURN(
        std::vector<CublasLtPlan> plans,
        CublasLtPlan::Suggest(context_, gemm, Batching::kCallPerGroup, alignment, count));
    if (CublasLtPlan::MayUseTables(gemm)) {
      // Releases before CUDA 12.9 refuse pointer tables, and later ones some types.
      const auto single_calls =
          CublasLtPlan::Suggest(context_, gemm, Batching::kPointerTables, alignment, count);
      if (single_calls.ok())
        plans.insert(plans.begin(), single_calls->begin(), single_calls->end());
    }
    if (plans.empty()) return NoAlgorithm(gemm);
    if (plans.size() == 1) return plans[0];
    return Fastest(context_.device, gemm, std::move(plans));
  }

  const CublasLtContext& context_;
  std::mutex mutex_;
  std::map<std::pair<GemmDescriptor, uint32_t>, CublasLtPlan> plans_;
  std::mutex untuned_mutex_;
  std::map<std::tuple<GemmDescriptor, uint32_t, int64_t>, CublasLtPlan> untuned_;
  SideStreams side_streams_;
};

}  // namespace

absl::StatusOr<GemmLibrary*> CudaGemmLibrary(Device& device) { return device.State<CudaGemm>(); }

}  // namespace ferry
