// What can be checked of cuDNN's calls without a card.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "ferry/runtime/platforms/cuda/cuda_libraries.h"
#include "ferry/runtime/platforms/cuda/cudnn_band.h"
#include "ferry/runtime/platforms/cuda/cudnn_graphs.h"

namespace ferry {
namespace {

using ::testing::HasSubstr;

void ExpectSameKeys(const AttentionDescriptor& attention, const CudnnBand& band) {
  const int64_t diagonal = band.from_bottom_right ? attention.keys - attention.queries : 0;
  for (int64_t q = 0; q < attention.queries; ++q) {
    const KeyRange want = attention.KeysSeenBy(q, q);
    EXPECT_EQ(band.left ? std::max<int64_t>(q + diagonal - *band.left + 1, 0) : 0, want.begin);
    EXPECT_EQ(
        band.right ? std::min(q + diagonal + *band.right + 1, attention.keys) : attention.keys,
        want.end);
  }
}

TEST(CudnnBandTest, ShowsTheSameKeysAndTakesEveryWindowAtACorner) {
  std::vector<std::optional<int64_t>> bounds = {std::nullopt};
  for (int64_t bound = -7; bound <= 7; ++bound) bounds.emplace_back(bound);
  for (const auto& [queries, keys] : {std::pair(1, 6), {3, 6}, {4, 4}, {6, 3}}) {
    for (const auto lowest : bounds) {
      for (const auto highest : bounds) {
        const AttentionDescriptor attention = {
            .queries = queries, .keys = keys, .band = {lowest, highest}};
        const absl::StatusOr<CudnnBand> band = CudnnBandOf(attention);
        if (band.ok()) ExpectSameKeys(attention, *band);
        const bool is_at_corner = highest == 0 || highest == keys - queries;
        if (is_at_corner || attention.MayHideWholeRows()) {
          EXPECT_EQ(band.ok(), !attention.MayHideWholeRows());
        }
      }
    }
  }
}

constexpr std::string_view kH100 = R"({
  "deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0,
  "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1, "multiProcessorCount": 132,
  "smClockRateKHz": 1980000, "memClockRateKHz": 2619000, "totalGlobalMem": 85017493504,
  "l2CacheSize": 52428800, "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "oversizedSharedMemoryPerBlock": 0, "warpSize": 32,
  "regsPerBlock": 65536, "maxRegistersPerSM": 65536, "maxCtasPerSM": 32, "maxThreadsPerSM": 2048,
  "maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64],
  "maxGridSize": [2147483647, 65535, 65535]})";

class CudnnPlanTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!LoadCudnn().ok()) GTEST_SKIP() << LoadCudnn();
    auto cudnn = Cudnn::ForAbsentCard(kH100, 90);
    // Another release of cuDNN may not take this description of a card.
    if (absl::IsInvalidArgument(cudnn.status())) GTEST_SKIP() << cudnn.status();
    ASSERT_TRUE(cudnn.ok()) << cudnn.status();
    cudnn_ = *std::move(cudnn);
  }

  std::unique_ptr<Cudnn> cudnn_;
};

TEST_F(CudnnPlanTest, EachKindOfConvolutionHasAPlanWithinItsScratch) {
  const ConvolutionAxis same = {4096, 4096, 3, 1, 1, 1};
  const ConvolutionAxis uneven = {56, 28, 3, 2, 1, 0};
  const ConvolutionAxis causal = {1000, 1000, 2, 1, 64, 64};
  const std::vector<ConvolutionDescriptor> calls = {
      {.type = ElementType::kBF16, .axes = {{{}, same, same}}},
      {.type = ElementType::kF16, .images = 4, .axes = {{{}, {}, causal}}},
      {.type = ElementType::kF32, .groups = 2, .axes = {{{}, uneven, uneven}}},
      {.type = ElementType::kF32, .axes = {uneven, uneven, uneven}, .allow_tf32 = true}};
  for (ConvolutionDescriptor call : calls) {
    call.result_type = call.type;
    call.input_features = 32;
    call.output_features = 64;
    for (const ConvolutionKind kind : {ConvolutionKind::kForward, ConvolutionKind::kInputGradient,
                                       ConvolutionKind::kKernelGradient}) {
      call.kind = kind;
      const auto plan = cudnn_->Plan(call, CudaConvolutionScratchBytes(call));
      ASSERT_TRUE(plan.ok()) << plan.status();
      EXPECT_LE((*plan)->scratch_bytes(), CudaConvolutionScratchBytes(call));
    }
  }
}

TEST_F(CudnnPlanTest, DeclinesSizesThatDoNotAgree) {
  const ConvolutionAxis axis = {56, 20, 3, 2, 1, 0};
  EXPECT_FALSE(cudnn_->Plan(ConvolutionDescriptor{.axes = {{{}, axis, axis}}}, 1 << 20).ok());
}

// Attention's kernels need a driver, so with no scratch allowed this stops short of building one.
TEST_F(CudnnPlanTest, AttentionMakesAValidGraph) {
  const auto refusal = [&](int64_t size, bool is_gradient, Band band,
                           std::optional<ScoreStrides> bias = {}) {
    const HeadStrides query = {size * 8 * 512, size, 8 * size};
    const HeadStrides key = {size * 2 * 1024, 1024 * size, size};
    const AttentionDescriptor attention = {ElementType::kBF16,
                                           is_gradient,
                                           2,
                                           8,
                                           2,
                                           512,
                                           1024,
                                           size,
                                           size,
                                           query,
                                           key,
                                           key,
                                           query,
                                           0.1,
                                           band,
                                           0,
                                           bias};
    return std::string(cudnn_->Plan(attention, -1).status().message());
  };
  const auto got_as_far_as_kernels = HasSubstr("a kernel");
  for (const bool is_gradient : {false, true}) {
    for (const Band& band : {Band{}, {{}, 0}, {{}, 512}, {-63, 0}, {449, 512}}) {
      EXPECT_THAT(refusal(128, is_gradient, band), got_as_far_as_kernels);
    }
    EXPECT_THAT(refusal(20, is_gradient, {}), HasSubstr("multiple of 8"));
    for (const ScoreStrides& bias : {ScoreStrides{1024, 0, 0, 1}, {512 * 1024, 0, 1024, 1}}) {
      EXPECT_THAT(refusal(64, is_gradient, {{}, 0}, bias), got_as_far_as_kernels);
    }
  }
}

}  // namespace
}  // namespace ferry
