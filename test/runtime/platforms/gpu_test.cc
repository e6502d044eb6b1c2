// How the GPU platforms deal with a driver's limits, shown on the fake one.
#include <thread>

#include "absl/strings/match.h"
#include "ferry/runtime/device/copy_region.h"
#include "ferry/runtime/platforms/rocm/hip_driver.h"
#include "ferry/support/physical_memory.h"
#include "test/runtime/platforms/fake_cuda.h"
#include "test/runtime/platforms/platform_test.h"

namespace ferry {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class GpuTest : public DeviceFixture {
 protected:
  void Open(const FakeCudaSettings& settings) { Use(OpenFakeCuda(settings).value()); }

  // The driver calls that a copy takes, once it is seen to move what the host platform would.
  int64_t CallsFor(const StridedRegion& region) {
    Bytes source = Pattern(1000, 1);
    Bytes expected = Pattern(1000, 2);
    const DeviceMemory from = Upload(source, kHost);
    const DeviceMemory to = Upload(expected, kDevice);
    TakeFakeCudaCopyCount();
    EXPECT_OK(stream_->CopyStrided(from, to, region));
    const int64_t calls = TakeFakeCudaCopyCount();
    RegionCopy::Strided(AsMemory(source), AsMemory(expected), region)->RunOnThisThread();
    EXPECT_EQ(Download(to), expected);
    return calls;
  }
};

TEST_F(GpuTest, AStridedCopyTakesFewCalls) {
  Open({.max_pitch = 100});
  EXPECT_EQ(CallsFor({{3, 5, 7}, {77, 11}, {54, 9}}), 1);
  EXPECT_EQ(CallsFor({{2, 3, 5, 7}, {231, 77, 11}, {105, 35, 7}}), 1);  // Two dimensions merge.
  EXPECT_EQ(CallsFor({{2, 3, 5, 7}, {300, 77, 11}, {105, 35, 7}}), 2);
  EXPECT_EQ(CallsFor({{3, 5, 7}, {61, 11}, {35, 7}}), 3);
  EXPECT_EQ(CallsFor({{4, 7}, {101}, {7}}), 4);  // Over the pitch limit.
  EXPECT_EQ(CallsFor({{4, 200}, {200}, {200}}), 1);
}

TEST_F(GpuTest, ARefusedBoxIsCopiedByRows) {
  Open({.refuses_boxes = true});
  EXPECT_EQ(CallsFor({{3, 5, 7}, {77, 11}, {54, 9}}), 15);
}

TEST_F(GpuTest, MemoryThatCannotBeRegisteredIsPinnedByTheDriver) {
  Open({.registers = false});
  EXPECT_TRUE(Download(Upload(Pattern(3 * kMiB), kHost)) == Pattern(3 * kMiB));
}

TEST_F(GpuTest, PinningFallsBackOnIdleBlocksAndThenOnPageableMemory) {
  Open({.pinnable_bytes = 8 * kMiB});
  MemoryPool& pool = device_->default_pool(kHost);
  ASSERT_OK(pool.Free(pool.Allocate(7 * kMiB, *stream_).value(), *stream_));
  Allocate(4 * kMiB, kHost);
  EXPECT_EQ(pool.Counters()->reserved, 0);
  EXPECT_THAT(device_->TakeWarnings(), ElementsAre());

  const DeviceMemory pageable = Allocate(5 * kMiB, kHost).Part(64, 8);
  EXPECT_THAT(device_->TakeWarnings(), ElementsAre(HasSubstr("could not pin 5.00 MiB")));
  const DeviceMemory copy = Allocate(8, kDevice);
  ASSERT_OK(stream_->Call([] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }));
  ASSERT_OK(stream_->Fill(pageable, 6));
  ASSERT_OK(stream_->Copy(pageable, copy));
  EXPECT_EQ(Download(copy), Bytes(8, 6));
}

TEST_F(GpuTest, TheLastOfTheSystemsMemoryIsNotPinned) {
  Open({.pinnable_bytes = PhysicalMemoryBytes()});
  Allocate(AvailableMemoryBytes() - PhysicalMemoryBytes() / 64, kHost);  // Never touched.
  EXPECT_THAT(device_->TakeWarnings(), ElementsAre(HasSubstr("would leave the system too little")));
}

TEST_F(GpuTest, RunningOutOfDeviceMemoryTrimsThePoolsFirst) {
  Open({.device_bytes = 8 * kMiB});
  MemoryPool& pool = device_->default_pool(kDevice);
  ASSERT_OK(pool.Free(pool.Allocate(kMiB, *stream_).value(), *stream_));
  Allocate(6 * kMiB, kDevice);
  EXPECT_EQ(pool.Counters()->reserved, kMiB);
  EXPECT_THAT(device_->Allocate(3 * kMiB, kDevice),
              FailsWith(Code::kResourceExhausted, "device memory: cannot allocate 3.00 MiB"));
  EXPECT_EQ(pool.Counters()->reserved, 0);
  EXPECT_EQ(device_->FreeMemory().value(), 2 * kMiB);
}

TEST(CudaTargetTest, IsTheNewestThatTheGpuRuns) {
  auto target = [](int capability) {
    return OpenFakeCuda({.capability = capability}).value()->description().target;
  };
  EXPECT_EQ(target(86), "sm_86");
  EXPECT_EQ(target(90), "sm_90a");
  EXPECT_EQ(target(121), "sm_120");
  EXPECT_THAT(OpenFakeCuda({.capability = 70}).status(),
              FailsWith(Code::kFailedPrecondition, "7.0, expected 7.5"));
}

TEST(HipTest, TheInstalledRuntimeHasEveryEntryPoint) {
  const absl::Status status = gpu::LoadHipApi().status();
  if (absl::StartsWith(status.message(), "cannot load")) GTEST_SKIP() << status.message();
  EXPECT_OK(status);
}

}  // namespace
}  // namespace ferry
