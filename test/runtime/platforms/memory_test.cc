// The contract of allocations, handles, per-device state and pools.
#include <bit>
#include <type_traits>

#include "ferry/support/byte_size.h"
#include "test/runtime/platforms/platform_test.h"

namespace ferry {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr Code kInvalid = Code::kInvalidArgument;
constexpr Code kExhausted = Code::kResourceExhausted;
constexpr int64_t kHuge = int64_t{1} << 50;

bool IsAligned(DeviceMemory memory) { return reinterpret_cast<uintptr_t>(memory.data) % 256 == 0; }

using MemoryTest = PlatformTest;
INSTANTIATE_FOR_ALL_PLATFORMS(MemoryTest);

TEST_P(MemoryTest, AllocatesAlignedBlocksOfTheExactSize) {
  for (MemorySpace space : {kHost, kDevice}) {
    for (int64_t size : {int64_t{1}, int64_t{257}, 2 * kMiB + 1}) {
      const DeviceMemory memory = Allocate(size, space);
      EXPECT_TRUE(IsAligned(memory));
      EXPECT_EQ(memory.size, size);
      EXPECT_EQ(memory.space, space);
    }
  }
}

TEST_P(MemoryTest, RunningOutNamesTheSpaceAndTheSize) {
  EXPECT_THAT(device_->Allocate(kHuge, kDevice), FailsWith(kExhausted, "out of device memory"));
  EXPECT_THAT(device_->Allocate(kHuge, kHost), FailsWith(kExhausted, "out of host memory"));
  for (MemorySpace space : {kHost, kDevice}) {
    EXPECT_THAT(device_->default_pool(space).Allocate(kHuge, *stream_),
                FailsWith(kExhausted, "cannot allocate " + FormatByteSize(kHuge)));
    EXPECT_THAT(device_->Allocate(-1, space), FailsWith(kInvalid, "-1 bytes"));
    EXPECT_THAT(device_->default_pool(space).Allocate(-1, *stream_), FailsWith(kInvalid, "-1"));
  }
}

// A second free would leave a warning, on which the fixture fails.
TEST_P(MemoryTest, AHandleFreesItsMemoryExactlyOnce) {
  static_assert(!std::is_copy_constructible_v<DeviceMemoryHandle>);
  static_assert(std::is_nothrow_move_constructible_v<DeviceMemoryHandle>);
  const DeviceMemory first = device_->Allocate(64, kDevice).value();
  const DeviceMemory second = device_->Allocate(64, kHost).value();
  {
    DeviceMemoryHandle target(*device_, first);
    DeviceMemoryHandle source(*device_, second);
    DeviceMemoryHandle moved(std::move(source));
    target = std::move(moved);
    EXPECT_THAT(device_->Deallocate(first), FailsWith(kInvalid, "not an allocation"));

    DeviceMemoryHandle& same = target;
    target = std::move(same);
    EXPECT_TRUE(target.memory() == second);
    EXPECT_EQ(DeviceMemoryHandle().memory().data, nullptr);
  }
  EXPECT_THAT(device_->Deallocate(second), FailsWith(kInvalid, "not an allocation"));
}

// State N needs state N - 1, and each needs its device to the last.
template <int N>
struct Library {
  static absl::StatusOr<std::unique_ptr<Library>> Create(Device& device) {
    if constexpr (N > 0) FERRY_RETURN_IF_ERROR(device.State<Library<N - 1>>().status());
    return std::make_unique<Library>(device);
  }

  explicit Library(Device& device) : device(device) {}
  ~Library() {
    EXPECT_OK(device.default_pool(kDevice).Counters());
    destroyed->push_back(N);
  }

  Device& device;
  std::vector<int>* destroyed = nullptr;
};

TEST_P(MemoryTest, StateIsMadeOnceAndDestroyedNewestFirst) {
  struct Missing {
    static absl::StatusOr<std::unique_ptr<Missing>> Create(Device&) {
      return absl::NotFoundError("no library");
    }
  };
  std::vector<int> destroyed;
  auto device = OpenAnother().value();
  EXPECT_THAT(device->State<Missing>(), FailsWith(Code::kNotFound, "no library"));
  device->State<Library<1>>().value()->destroyed = &destroyed;
  device->State<Library<0>>().value()->destroyed = &destroyed;
  EXPECT_EQ(device->State<Library<1>>().value()->destroyed, &destroyed);
  device.reset();
  EXPECT_THAT(destroyed, ElementsAre(1, 0));
}

// Sizes are multiples of the chunks in which a GPU's driver reserves.
constexpr int64_t kChunk = 32 * kMiB;

class PoolTest : public PlatformTest {
 protected:
  template <typename Body>
  void ForBothKinds(PoolOptions options, Body body) {
    for (PoolKind kind : {PoolKind::kDevice, PoolKind::kHost}) {
      SCOPED_TRACE(kind == PoolKind::kHost ? "host pool" : "device pool");
      options.kind = kind;
      body(*device_->CreatePool(options).value());
    }
  }

  DeviceMemory Take(MemoryPool& pool, int64_t bytes) {
    return pool.Allocate(bytes, *stream_).value();
  }

  void FreeAndWait(MemoryPool& pool, std::initializer_list<DeviceMemory> blocks) {
    for (const DeviceMemory& block : blocks) EXPECT_OK(pool.Free(block, *stream_));
    EXPECT_OK(stream_->Synchronize());
  }
};
INSTANTIATE_FOR_ALL_PLATFORMS(PoolTest);

TEST_P(PoolTest, CountsUseAndItsHighWaterMark) {
  ForBothKinds({}, [&](MemoryPool& pool) {
    const DeviceMemory small = Take(pool, kChunk);
    const DeviceMemory large = Take(pool, 2 * kChunk);
    EXPECT_TRUE(IsAligned(small) && IsAligned(large));
    EXPECT_EQ(pool.Counters()->used, 3 * kChunk);
    EXPECT_GE(pool.Counters()->reserved, 3 * kChunk);

    FreeAndWait(pool, {large});
    EXPECT_EQ(pool.Counters()->used, kChunk);
    EXPECT_EQ(pool.Counters()->used_high, 3 * kChunk);
    EXPECT_GE(pool.Counters()->reserved_high, 3 * kChunk);

    EXPECT_OK(pool.ResetHighWaterMarks());
    EXPECT_EQ(pool.Counters()->used_high, kChunk);
    EXPECT_EQ(pool.Counters()->reserved_high, pool.Counters()->reserved);
    FreeAndWait(pool, {small});
  });
}

TEST_P(PoolTest, TheThresholdDecidesWhatSynchronisationReleases) {
  ForBothKinds({}, [&](MemoryPool& pool) {
    FreeAndWait(pool, {Take(pool, kChunk)});
    EXPECT_EQ(pool.Counters()->reserved, 0);

    EXPECT_OK(pool.RaiseReleaseThreshold(8 * kChunk));
    EXPECT_OK(pool.RaiseReleaseThreshold(0));  // Ignored.
    FreeAndWait(pool, {Take(pool, kChunk)});
    EXPECT_GE(pool.Counters()->reserved, kChunk);
  });
}

TEST_P(PoolTest, TrimmingSparesLiveBlocks) {
  ForBothKinds({.release_threshold = 8 * kChunk}, [&](MemoryPool& pool) {
    const DeviceMemory live = Take(pool, kChunk);
    ASSERT_OK(stream_->Fill(live.Part(0, 64), 9));
    FreeAndWait(pool, {Take(pool, 2 * kChunk)});
    const int64_t reserved = pool.Counters()->reserved;
    EXPECT_OK(pool.Trim(reserved));
    EXPECT_EQ(pool.Counters()->reserved, reserved);

    EXPECT_OK(pool.Trim(0));
    EXPECT_LT(pool.Counters()->reserved, reserved);
    EXPECT_GE(pool.Counters()->reserved, kChunk);
    EXPECT_THAT(Download(live.Part(0, 64)), Each(9));
    FreeAndWait(pool, {live});
  });
}

TEST_P(PoolTest, ASteadyStateReservesNothingNew) {
  for (MemorySpace space : {kHost, kDevice}) {
    MemoryPool& pool = device_->default_pool(space);
    auto step = [&] {
      FreeAndWait(pool, {Take(pool, 100), Take(pool, 3 * kMiB), Take(pool, 100)});
    };
    step();
    const int64_t reserved = pool.Counters()->reserved;
    EXPECT_GE(reserved, 3 * kMiB + 200);
    for (int i = 0; i < 10; ++i) step();
    EXPECT_EQ(pool.Counters()->reserved, reserved);
    EXPECT_EQ(pool.Counters()->reserved_high, reserved);
  }
}

TEST_P(PoolTest, HostMemoryIsReservedAtItsExactSize) {
  MemoryPool& pool = device_->default_pool(kHost);
  FreeAndWait(pool, {Take(pool, 5 * kMiB + 1)});
  EXPECT_EQ(pool.Counters()->reserved, 5 * kMiB + 1);
}

TEST_P(PoolTest, AStreamReusesWhatItHasFreedWithoutWaiting) {
  ForBothKinds({.release_threshold = 8 * kChunk}, [&](MemoryPool& pool) {
    const DeviceMemory first = Take(pool, kChunk);
    const int64_t reserved = pool.Counters()->reserved;
    Gate gate(*stream_);
    EXPECT_OK(pool.Free(first, *stream_));
    const DeviceMemory second = Take(pool, kChunk);
    EXPECT_EQ(pool.Counters()->reserved, reserved);
    gate.Open();
    FreeAndWait(pool, {second});
  });
}

TEST_P(PoolTest, AnotherStreamNeverOvertakesAFree) {
  const DeviceMemory ones = Upload(Bytes(64, 1), kDevice);
  const DeviceMemory twos = Upload(Bytes(64, 2), kDevice);
  ForBothKinds({.release_threshold = 8 * kChunk}, [&](MemoryPool& pool) {
    const DeviceMemory first = Take(pool, kChunk);
    FreeAndWait(pool, {Take(pool, kChunk)});  // A driver may wait for all streams to reserve more.
    Gate gate(*stream_);
    EXPECT_OK(stream_->Copy(ones, first.Part(0, 64)));
    EXPECT_OK(pool.Free(first, *stream_));
    const DeviceMemory second = pool.Allocate(kChunk, *other_).value();
    EXPECT_OK(other_->Copy(twos, second.Part(0, 64)));
    // A driver's pool may hand out the same block, if it makes the stream wait.
    if (second.data != first.data) EXPECT_OK(other_->Synchronize());
    gate.Open();
    EXPECT_OK(other_->Synchronize());
    EXPECT_THAT(Download(second.Part(0, 64)), Each(2));
    FreeAndWait(pool, {second});
  });
}

TEST_P(PoolTest, TheMaximumIsACapThatIdleBlocksDoNotUseUp) {
  ForBothKinds({.release_threshold = 8 * kChunk, .maximum_size = 2 * kChunk},
               [&](MemoryPool& pool) {
                 const DeviceMemory block = Take(pool, kChunk);
                 EXPECT_THAT(pool.Allocate(2 * kChunk, *stream_),
                             FailsWith(kExhausted, "at most 64.00 MiB"));
                 EXPECT_OK(pool.Free(block, *other_));
                 const absl::StatusOr<DeviceMemory> all = pool.Allocate(2 * kChunk, *stream_);
                 ASSERT_OK(all);
                 EXPECT_LE(pool.Counters()->reserved_high, 2 * kChunk);
                 FreeAndWait(pool, {*all});
               });
}

TEST_P(PoolTest, NewlyReservedMemoryIsZeroOnRequest) {
  ForBothKinds({.zero_init = true}, [&](MemoryPool& pool) {
    for (int round = 0; round < 2; ++round) {  // The system is apt to give the same bytes again.
      const DeviceMemory block = Take(pool, 1000);
      EXPECT_TRUE(Download(block) == Bytes(1000, 0));
      EXPECT_OK(stream_->Fill(block, 0xff));
      FreeAndWait(pool, {block});
    }
  });
}

TEST_P(PoolTest, WrapsACallersAllocation) {
  for (MemorySpace space : {kHost, kDevice}) {
    const DeviceMemory whole = Upload(Bytes(1280, 0xff), space);
    const auto pool =
        device_
            ->CreatePool({.kind = space == kHost ? PoolKind::kHost : PoolKind::kDevice,
                          .zero_init = true,
                          .wrapped = whole.Part(1, 1200)})
            .value();
    const DeviceMemory a = Take(*pool, 1);
    const DeviceMemory b = Take(*pool, 257);
    const DeviceMemory c = Take(*pool, 177);
    EXPECT_TRUE(a == whole.Part(256, 1) && b == whole.Part(512, 257) && c == whole.Part(1024, 177));
    EXPECT_THAT(Download(b), Each(0));
    EXPECT_THAT(pool->Allocate(1, *stream_), FailsWith(kExhausted, "435 B in use"));

    FreeAndWait(*pool, {a, c, b});
    EXPECT_EQ(pool->Counters()->reserved, 1200);
    const DeviceMemory joined = Take(*pool, 945);
    EXPECT_TRUE(joined == whole.Part(256, 945));
    FreeAndWait(*pool, {joined});
  }
}

TEST_P(PoolTest, APoolOutlivesItsLastHandleUntilItsLastBlockIsFreed) {
  for (PoolKind kind : {PoolKind::kDevice, PoolKind::kHost}) {
    std::shared_ptr<MemoryPool> handle = device_->CreatePool({.kind = kind}).value();
    const std::weak_ptr<MemoryPool> watch = handle;
    MemoryPool& pool = *handle;
    const DeviceMemory block = Take(pool, 64);
    Gate gate(*stream_);
    handle.reset();
    gate.Open();
    ASSERT_OK(stream_->Fill(block, 3));
    EXPECT_THAT(Download(block), Each(3));
    ASSERT_FALSE(watch.expired());
    FreeAndWait(pool, {block});
    EXPECT_TRUE(watch.expired());
  }
}

TEST_P(PoolTest, RefusesWhatIsNotItsOwn) {
  const auto foreign_device = OpenAnother().value();
  const auto foreign = foreign_device->CreateStream().value();
  ForBothKinds({}, [&](MemoryPool& pool) {
    const DeviceMemory block = Take(pool, 64);
    EXPECT_THAT(pool.Allocate(64, *foreign), FailsWith(kInvalid, "different devices"));
    EXPECT_THAT(pool.Free(block, *foreign), FailsWith(kInvalid, "different devices"));
    FreeAndWait(pool, {block, Take(pool, 0)});
    EXPECT_THAT(pool.Free(block, *stream_), FailsWith(kInvalid, "not a live block"));
  });
}

TEST_P(PoolTest, RefusesOptionsThatMakeNoSense) {
  const DeviceMemory memory = Allocate(512, kDevice);
  auto create = [&](const PoolOptions& options) { return device_->CreatePool(options).status(); };
  EXPECT_THAT(create({.kind = PoolKind::kShared}), FailsWith(Code::kUnimplemented, "shared"));
  EXPECT_THAT(create({.kind = std::bit_cast<PoolKind>(uint8_t{9})}), FailsWith(kInvalid, "kind 9"));
  EXPECT_THAT(create({.maximum_size = -1}), FailsWith(kInvalid, "negative"));
  EXPECT_THAT(create({.maximum_size = kHuge}), FailsWith(kExhausted, "exceeds"));
  EXPECT_THAT(create({.maximum_size = 512, .wrapped = memory}), FailsWith(kInvalid, "maximum"));
  EXPECT_THAT(create({.kind = PoolKind::kHost, .wrapped = memory}),
              FailsWith(kInvalid, "a host pool cannot wrap device memory"));
}

}  // namespace
}  // namespace ferry
