// What only the host platform does, and the threads and libraries beneath it.
#include <cmath>
#include <new>
#include <thread>

#include "ferry/runtime/platforms/host/simulated_link.h"
#include "ferry/support/shared_library.h"
#include "ferry/support/thread_pool.h"
#include "test/runtime/platforms/platform_test.h"

namespace ferry {
namespace {

using std::chrono::seconds;

constexpr Code kInvalid = Code::kInvalidArgument;

class HostTest : public DeviceFixture {
 protected:
  void SetUp() override { Use(OpenDevice(Platform::kHost).value()); }

  static absl::Status Fail() { return absl::InternalError("broken"); }
};

TEST_F(HostTest, CopiesCheckTheSpacesThatTheyClaim) {
  const DeviceMemory device = Allocate(64, kDevice);
  const DeviceMemory host = Allocate(128, kHost);
  EXPECT_THAT(stream_->Copy({device.Part(63, 1).data, 1, kHost}, host.Part(0, 1)),
              FailsWith(kInvalid, "source: found device memory, expected host memory"));
  EXPECT_THAT(stream_->Copy(device, {host.data, 64, kDevice}),
              FailsWith(kInvalid, "destination: found host memory, expected device memory"));
  EXPECT_THAT(stream_->Fill(device.Part(1, 64), 0), FailsWith(kInvalid, "found 63 bytes"));
}

TEST_F(HostTest, AFailureSkipsWorkButLeavesNobodyWaiting) {
  const auto event = NewEvent();
  int tasks = 0;
  int callbacks = 0;
  auto task = [&] {
    ++tasks;
    return absl::OkStatus();
  };
  ASSERT_OK(stream_->RunOnCpu(Fail));
  ASSERT_OK(stream_->RunOnCpu(task));
  ASSERT_OK(stream_->Call([&] { ++callbacks; }));
  ASSERT_OK(stream_->Record(*event));
  ASSERT_OK(other_->Wait(*event));
  ASSERT_OK(other_->RunOnCpu(task));
  EXPECT_EQ(event->Synchronize(), Fail());
  EXPECT_EQ(stream_->Synchronize(), Fail());
  EXPECT_EQ(other_->Synchronize(), Fail());
  EXPECT_EQ(tasks, 0);
  EXPECT_EQ(callbacks, 1);

  // Once reported, it is gone, from the old event too.
  ASSERT_OK(other_->Wait(*event));
  ASSERT_OK(other_->RunOnCpu(task));
  EXPECT_OK(other_->Synchronize());
  EXPECT_EQ(tasks, 1);
}

TEST_F(HostTest, ABlockStaysInUseUntilItsFreeIsReachedEvenByAFailedStream) {
  MemoryPool& pool = device_->default_pool(kDevice);
  const auto event = NewEvent();
  const DeviceMemory first = pool.Allocate(64, *stream_).value();
  Gate gate(*stream_);
  ASSERT_OK(stream_->RunOnCpu(Fail));
  ASSERT_OK(pool.Free(first, *stream_));
  ASSERT_OK(stream_->Record(*event));
  const DeviceMemory second = pool.Allocate(64, *other_).value();
  EXPECT_NE(second.data, first.data);
  EXPECT_EQ(pool.Counters()->used, 128);

  gate.Open();
  EXPECT_EQ(event->Synchronize(), Fail());
  const DeviceMemory third = pool.Allocate(64, *other_).value();
  EXPECT_EQ(third.data, first.data);
  for (const DeviceMemory& block : {second, third}) EXPECT_OK(pool.Free(block, *other_));
  EXPECT_OK(other_->Synchronize());
  EXPECT_EQ(stream_->Synchronize(), Fail());
}

TEST_F(HostTest, StreamsHandWorkBackAndForthInOrder) {
  constexpr int kSteps = 50'000;  // Enough to fill the queues.
  const auto event = NewEvent();
  int next = 0;
  for (int step = 0; step < kSteps; ++step) {
    Stream& stream = step % 2 == 0 ? *stream_ : *other_;
    ASSERT_OK(stream.Wait(*event));
    ASSERT_OK(
        stream.RunOnCpu([&next, step] { return next++ == step ? absl::OkStatus() : Fail(); }));
    ASSERT_OK(stream.Record(*event));
  }
  EXPECT_OK(event->Synchronize());
  EXPECT_EQ(next, kSteps);
}

using SlowLinkTest = DeviceFixture;

// A busy machine can only make this take longer.
TEST_F(SlowLinkTest, StreamsShareTheLinkOfOneDirection) {
  Use(OpenDevice(Platform::kHost, {.simulated_link_rate = 1000}).value());
  const DeviceMemory host = Upload(Pattern(10), kHost);
  const DeviceMemory device = Allocate(20, kDevice);
  const auto start = SimulatedLink::Clock::now();
  ASSERT_OK(stream_->Copy(host, device.Part(0, 10)));
  ASSERT_OK(other_->Copy(host, device.Part(10, 10)));
  ASSERT_OK(stream_->Synchronize());
  ASSERT_OK(other_->Synchronize());
  EXPECT_TRUE(SimulatedLink::Clock::now() - start >= std::chrono::milliseconds(20));
  EXPECT_EQ(Download(device.Part(10, 10)), Pattern(10));
}

TEST(SimulatedLinkTest, OversleepingDoesNotAddUp) {
  auto at = [](int second) { return SimulatedLink::Clock::time_point(seconds(second)); };
  SimulatedLink link(1);
  EXPECT_TRUE(link.Book(10, at(0), at(0)) == at(10));
  link.Complete(at(10), at(13));
  EXPECT_TRUE(link.Book(10, at(0), at(13)) == at(20));
  link.Complete(at(20), at(22));
  EXPECT_TRUE(link.Book(10, at(50), at(50)) == at(60));  // Not before it was enqueued.
  EXPECT_TRUE(link.Book(10, at(50), at(51)) == at(70));  // Not while the link is taken.
}

TEST(OpenDeviceTest, DescribesTheCpuAndRefusesWhatItIsNot) {
  EXPECT_EQ(OpenDevice(Platform::kHost).value()->description().target, "host");
  EXPECT_EQ(OpenDevice(Platform::kSimt, {.simt_lanes = 64}).value()->description().target,
            "simt64");
  auto open = [](Platform platform, DeviceOptions options) {
    return OpenDevice(platform, options).status();
  };
  EXPECT_THAT(open(Platform::kSimt, {.simt_lanes = 48}), FailsWith(kInvalid, "32 or 64"));
  EXPECT_THAT(open(Platform::kHost, {.ordinal = 1}), FailsWith(Code::kNotFound, "no device 1"));
  EXPECT_THAT(open(Platform::kHost, {.simulated_link_rate = 0}), FailsWith(kInvalid, "link"));
  EXPECT_THAT(open(Platform::kHost, {.simulated_link_rate = NAN}), FailsWith(kInvalid, "link"));
  EXPECT_THAT(open(Platform::kCuda, {.simulated_link_rate = 1e9}),
              FailsWith(kInvalid, "real link"));
}

void ExpectEachIndexOnce(int64_t count, int64_t grain) {
  std::vector<int> visits(count);
  auto visit = [&](int64_t begin, int64_t end) {
    EXPECT_TRUE(begin % grain == 0 && begin < end && end <= count);
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  };
  ParallelFor(count, visit, grain);
  EXPECT_TRUE(visits == std::vector<int>(count, 1)) << count << " in grains of " << grain;
}

TEST(ParallelForTest, CoversEachIndexOnce) {
  for (int64_t count : {0, 1, 2, 7, 64, 10007}) {
    for (int64_t grain : {1, 3, 64}) ExpectEachIndexOnce(count, grain);
  }
}

TEST(ParallelForTest, NestsOnMoreThreadsThanItHasSlots) {
  std::vector<std::jthread> threads(40);
  for (auto& thread : threads) {
    thread = std::jthread([] {
      ParallelFor(8, [](int64_t begin, int64_t) { ExpectEachIndexOnce(1000 + begin, 1); });
    });
  }
}

TEST(ParallelForTest, WakesASleepingWorker) {
  if (UsableCoreCount() < 2) GTEST_SKIP() << "one core";
  for (int round = 0; round < 2; ++round) {
    std::promise<void> second_ran;
    ParallelFor(2, [&](int64_t begin, int64_t) {
      if (begin == 1) return second_ran.set_value();
      EXPECT_EQ(second_ran.get_future().wait_for(seconds(20)), std::future_status::ready);
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST(ParallelForTest, HandsAnExceptionToItsCaller) {
  EXPECT_THROW(ParallelFor(1000, [](int64_t, int64_t) { throw std::bad_alloc(); }), std::bad_alloc);
}

TEST(SharedLibraryTest, FindsFunctionsAndNamesWhatIsMissing) {
  EXPECT_THAT(SharedLibrary::Open("a driver", {"libferry_absent.so"}).status(),
              FailsWith(Code::kNotFound, "cannot load a driver: looked for libferry_absent.so"));

  SharedLibrary library = SharedLibrary::Open("libm", {"libferry_absent.so", "libm.so.6"}).value();
  double (*function)(double) = nullptr;
  library.Require("sqrt", function);
  ASSERT_OK(library.status());
  EXPECT_EQ(function(9), 3);
  library.Require("ferry_a", function);
  library.Require("ferry_b", function);
  EXPECT_THAT(library.status(), FailsWith(Code::kNotFound, "lacks ferry_a, ferry_b"));
}

}  // namespace
}  // namespace ferry
