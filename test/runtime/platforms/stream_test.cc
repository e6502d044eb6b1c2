// The contract of streams, events and kernels.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

#include "ferry/runtime/device/make_batch_pointers.h"
#include "test/runtime/platforms/platform_test.h"

namespace ferry {
namespace {

using testing::Each;
using testing::ElementsAre;

using StreamTest = PlatformTest;
INSTANTIATE_FOR_ALL_PLATFORMS(StreamTest);

TEST_P(StreamTest, CopiesInEveryDirection) {
  for (int64_t size : {int64_t{0}, int64_t{1}, int64_t{4099}, 2 * kMiB + 3}) {
    const Bytes expected = Pattern(size);
    DeviceMemory from = Upload(expected, kHost);
    for (MemorySpace space : {kHost, kDevice, kDevice, kHost}) {
      const DeviceMemory to = Allocate(size, space);
      ASSERT_OK(stream_->Copy(from, to));
      from = to;
    }
    EXPECT_TRUE(Download(from) == expected) << size << " bytes";
  }
}

// What a strided copy does, a byte at a time.
void CopyByDefinition(const uint8_t* from, uint8_t* to, const StridedRegion& region, size_t d = 0) {
  const bool last = d + 1 == region.sizes.size();
  for (int64_t i = 0; i < region.sizes[d]; ++i) {
    if (last) {
      to[i] = from[i];
    } else {
      CopyByDefinition(from + i * region.source_strides[d], to + i * region.destination_strides[d],
                       region, d + 1);
    }
  }
}

TEST_P(StreamTest, CopiesStridedRegionsAndNothingAround) {
  const std::vector<StridedRegion> regions = {
      {{37}, {}, {}},
      {{5, 7}, {11}, {7}},
      {{9, 1}, {4}, {3}},
      {{3, 5, 7}, {77, 11}, {54, 9}},  // A box.
      {{3, 5, 7}, {61, 11}, {35, 7}},  // Planes are not whole rows apart.
      {{3, 5, 4}, {4, 12}, {20, 4}},   // A transpose.
      {{4, 6}, {0}, {8}},              // One row, repeated.
      {{2, 1, 3, 4, 5}, {400, 9, 80, 10}, {60, 9, 20, 5}},
      {{3, 0, 7}, {77, 11}, {54, 9}},
      {{3, 301, 1001}, {310 * 1024, 1024}, {301 * 1003, 1003}},  // Shared among threads mid-row.
  };
  const Bytes source = Pattern(kMiB, 2);
  const Bytes background = Pattern(kMiB, 3);
  for (MemorySpace from_space : {kHost, kDevice}) {
    const DeviceMemory from = Upload(source, from_space).Part(3, kMiB - 3);
    for (MemorySpace to_space : {kHost, kDevice}) {
      for (const StridedRegion& region : regions) {
        const DeviceMemory to = Upload(background, to_space);
        ASSERT_OK(stream_->CopyStrided(from, to.Part(5, kMiB - 5), region));
        Bytes expected = background;
        CopyByDefinition(&source[3], &expected[5], region);
        EXPECT_TRUE(Download(to) == expected) << testing::PrintToString(region.sizes);
      }
    }
  }
}

TEST_P(StreamTest, RefusesCopiesThatDoNotFit) {
  const DeviceMemory a = Allocate(100, kDevice);
  const DeviceMemory b = Allocate(100, kHost);
  constexpr Code kInvalid = Code::kInvalidArgument;
  EXPECT_THAT(stream_->Copy(a, b.Part(0, 99)), FailsWith(kInvalid, "expected the same size"));
  EXPECT_OK(stream_->CopyStrided(a, b, {{2, 10}, {90}, {90}}));
  EXPECT_THAT(stream_->CopyStrided(a, b, {{2, 10}, {91}, {90}}), FailsWith(kInvalid, "source"));
  EXPECT_THAT(stream_->CopyStrided(a, b, {{2, 10}, {90}, {91}}),
              FailsWith(kInvalid, "destination"));
  EXPECT_THAT(stream_->CopyStrided(a, b, {{5, 1}, {int64_t{1} << 62}, {1}}),
              FailsWith(kInvalid, "source"));
  EXPECT_THAT(stream_->CopyStrided(a, b, {{2, 10}, {-10}, {10}}), FailsWith(kInvalid, "negative"));
  EXPECT_THAT(stream_->CopyStrided(a, b, {{2, 10}, {}, {}}), FailsWith(kInvalid, "one stride"));
}

TEST_P(StreamTest, FillsOnlyTheGivenBytes) {
  for (MemorySpace space : {kHost, kDevice}) {
    Bytes expected = Pattern(kMiB);
    const DeviceMemory memory = Upload(expected, space);
    ASSERT_OK(stream_->Fill(memory.Part(1, kMiB - 4), 0xab));
    ASSERT_OK(stream_->Fill(memory.Part(0, 0), 0));
    std::fill(expected.begin() + 1, expected.end() - 3, 0xab);
    EXPECT_TRUE(Download(memory) == expected);
  }
}

TEST_P(StreamTest, CopiesOfPinnedMemoryReturnAtOnceAndRunInOrder) {
  for (int64_t size : {int64_t{256}, 4 * kMiB}) {  // GPUs pin these in different ways.
    const DeviceMemory source = Upload(Bytes(size, 1), kHost).Part(size - 16, 16);
    const DeviceMemory middle = Allocate(16, kDevice);
    const DeviceMemory result = Upload(Bytes(size, 0), kHost).Part(size - 16, 16);
    Gate gate(*stream_);
    ASSERT_OK(stream_->Call([source] { std::memset(source.data, 2, source.size); }));
    ASSERT_OK(stream_->Copy(source, middle));
    ASSERT_OK(stream_->Copy(middle, result));
    EXPECT_EQ(*static_cast<uint8_t*>(result.data), 0);
    gate.Open();
    EXPECT_THAT(Download(result), Each(2));
  }
}

TEST_P(StreamTest, PageableMemoryIsReadInOrderToo) {
  const DeviceMemory copy = Allocate(16, kDevice);
  Bytes source(16, 1);
  ASSERT_OK(stream_->Call([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::ranges::fill(source, 2);
  }));
  ASSERT_OK(stream_->Copy(AsMemory(source), copy));
  EXPECT_THAT(Download(copy), Each(2));
}

TEST_P(StreamTest, AWaitKeepsTheRecordingThatItSaw) {
  const DeviceMemory source = Upload(Bytes(8, 7), kHost);
  const DeviceMemory middle = Upload(Bytes(8, 0), kDevice);
  const DeviceMemory result = Allocate(8, kHost);
  const auto event = NewEvent();
  const auto done = NewEvent();
  const auto idle = device_->CreateStream().value();

  Gate gate(*other_);
  ASSERT_OK(other_->Copy(source, middle));
  ASSERT_OK(other_->Record(*event));
  ASSERT_OK(stream_->Wait(*event));
  ASSERT_OK(idle->Record(*event));
  ASSERT_OK(stream_->Copy(middle, result));
  ASSERT_OK(stream_->Record(*done));
  EXPECT_OK(event->Synchronize());
  EXPECT_FALSE(done->HasHappened().value());
  gate.Open();
  EXPECT_OK(done->Synchronize());
  EXPECT_TRUE(done->HasHappened().value());
  EXPECT_EQ(*static_cast<uint8_t*>(result.data), 7);
}

TEST_P(StreamTest, AnEventThatWasNeverRecordedHoldsNothingUp) {
  const auto event = NewEvent();
  EXPECT_OK(stream_->Wait(*event));
  EXPECT_OK(stream_->Synchronize());
  EXPECT_OK(event->Synchronize());
  EXPECT_TRUE(event->HasHappened().value());
}

TEST_P(StreamTest, OnlyEventsForTimingTellTheTime) {
  const DeviceMemory memory = Allocate(kMiB, kDevice);
  const auto start = NewEvent(true);
  const auto end = NewEvent(true);
  const auto plain = NewEvent();
  ASSERT_OK(stream_->Record(*start));
  ASSERT_OK(stream_->Record(*plain));
  ASSERT_OK(stream_->Fill(memory, 0));
  ASSERT_OK(stream_->Record(*end));
  ASSERT_OK(end->Synchronize());
  EXPECT_GT(end->MillisecondsSince(*start).value(), 0);
  EXPECT_FALSE(end->MillisecondsSince(*plain).ok());
}

TEST_P(StreamTest, DestructionWaitsForTheWork) {
  std::vector<int> order;
  auto stream = device_->CreateStream().value();
  for (int i = 0; i < 3; ++i) ASSERT_OK(stream->Call([&order, i] { order.push_back(i); }));
  stream.reset();
  EXPECT_THAT(order, ElementsAre(0, 1, 2));
}

TEST_P(StreamTest, ThreadsShareADeviceAndAStream) {
  std::atomic<int> calls = 0;
  auto work = [&](uint8_t id) {
    const auto own = device_->CreateStream().value();
    const auto event = NewEvent();
    MemoryPool& pool = device_->default_pool(kDevice);
    for (int round = 0; round < 50; ++round) {
      const DeviceMemory block = pool.Allocate(1000, *own).value();
      EXPECT_OK(own->Fill(block, id));
      EXPECT_OK(own->Record(*event));
      EXPECT_OK(stream_->Wait(*event));
      EXPECT_OK(stream_->Call([&] { ++calls; }));
      EXPECT_TRUE(Download(block) == Bytes(1000, id));
      EXPECT_OK(pool.Free(block, *stream_));
    }
  };
  std::vector<std::jthread> threads;
  for (uint8_t id : {1, 2, 3, 4}) threads.emplace_back(work, id);
  threads.clear();
  EXPECT_EQ(calls, 200);
}

TEST_P(StreamTest, WrapsANativeStreamWhereThereIsOne) {
  absl::StatusOr<std::unique_ptr<Stream>> wrapper = device_->WrapStream(stream_->native_handle());
  if (stream_->native_handle() == nullptr) {
    EXPECT_THAT(wrapper, FailsWith(Code::kUnimplemented, "no native streams"));
    return;
  }
  const DeviceMemory memory = Allocate(64, kDevice);
  ASSERT_OK(stream_->Fill(memory, 1));
  ASSERT_OK((*wrapper)->Fill(memory, 2));
  wrapper->reset();
  EXPECT_THAT(Download(memory), Each(2));
}

using KernelTest = PlatformTest;
INSTANTIATE_FOR_ALL_PLATFORMS(KernelTest);

TEST_P(KernelTest, MakeBatchPointersWritesItsTableAndNoMore) {
  constexpr int64_t kStride = (int64_t{1} << 33) + 8;
  const DeviceMemory base = Allocate(8, kDevice);
  for (int64_t count : {0, 1, 127, 128, 129, 257, 10007}) {
    std::vector<int64_t> expected(count + 1, -1);
    for (int64_t i = 0; i < count; ++i) {
      expected[i] = reinterpret_cast<intptr_t>(base.data) + i * kStride;
    }
    const DeviceMemory table = Allocate(8 * (count + 1), kDevice);
    ASSERT_OK(stream_->Fill(table, 0xff));
    ASSERT_OK(MakeBatchPointers(*stream_, base, kStride, count, table));
    EXPECT_EQ(std::memcmp(Download(table).data(), expected.data(), table.size), 0) << count;
  }
  EXPECT_THAT(MakeBatchPointers(*stream_, base, 8, 2, base),
              FailsWith(Code::kInvalidArgument, "room for 1"));
}

KernelSpec BatchPointersSpec(const Device& device) {
  const Platform platform = device.description().platform;
  return KernelRegistry::Global().Find<MakeBatchPointersKernel>(platform).value();
}

TEST_P(KernelTest, ALaunchCopiesItsArguments) {
  const auto kernel = KernelRegistry::Global().Load<MakeBatchPointersKernel>(*device_).value();
  const DeviceMemory table = Allocate(32, kDevice);
  auto launch = [&](int64_t stride, int64_t offset) {
    return kernel.Launch(*stream_, 2, DevicePtr<std::byte>({}), stride, 2,
                         DevicePtr<std::byte*>(table.Part(offset, 16)));
  };
  ASSERT_OK(launch(1, 0));  // A driver may wait for the device on a kernel's first launch.
  Gate gate(*stream_);
  ASSERT_OK(launch(5, 0));
  ASSERT_OK(launch(9, 16));
  gate.Open();
  const Bytes result = Download(table);
  EXPECT_EQ(result[8], 5);
  EXPECT_EQ(result[24], 9);
}

TEST_P(KernelTest, LoadsOnSeveralThreadsAtOnce) {
  const KernelImage image = BatchPointersSpec(*device_).image;
  std::vector<std::jthread> threads(4);
  for (auto& thread : threads) thread = std::jthread([&] { EXPECT_OK(device_->Load(image)); });
}

TEST_P(KernelTest, SaysWhyAnImageDoesNotLoad) {
  const KernelImage good = BatchPointersSpec(*device_).image;
  KernelImage image = good;
  image.names.emplace_back("absent");
  EXPECT_THAT(device_->Load(image), FailsWith(Code::kNotFound, "no kernel 'absent'"));

  const bool is_ptx = good.format == KernelImage::Format::kPtx;
  image = good;
  image.format = is_ptx ? KernelImage::Format::kCpuFunctions : KernelImage::Format::kPtx;
  EXPECT_THAT(device_->Load(image), FailsWith(Code::kInvalidArgument, "cannot load"));

  if (!is_ptx) return;
  image = good;
  image.code.insert(image.code.rfind("ret;"), "nonsense;");
  EXPECT_THAT(device_->Load(image), FailsWith(Code::kInternal, ", line "));  // From the log.
}

TEST_P(KernelTest, TheRegistryIsKeyedByTraitAndPlatform) {
  struct Twin : MakeBatchPointersKernel {};
  const Platform own = device_->description().platform;
  const Platform foreign = own == Platform::kHost ? Platform::kCuda : Platform::kHost;
  const std::string spelling(Spelling(own));
  KernelSpec spec = BatchPointersSpec(*device_);

  KernelRegistry registry;
  ASSERT_OK(registry.Register<Twin>(foreign, spec));
  ASSERT_OK(registry.Register<MakeBatchPointersKernel>(own, spec));
  EXPECT_THAT(registry.Load<Twin>(*device_).status(),
              FailsWith(Code::kNotFound,
                        "'ferry_make_batch_pointers' is not registered for platform " + spelling));
  ASSERT_OK(registry.Register<Twin>(own, spec));
  EXPECT_OK(registry.Load<Twin>(*device_));

  ++spec.block_size;
  EXPECT_THAT(
      registry.Register<Twin>(own, spec),
      FailsWith(Code::kAlreadyExists,
                "'ferry_make_batch_pointers' is already registered for platform " + spelling));
  EXPECT_EQ(registry.Find<Twin>(own)->block_size, spec.block_size - 1);
  EXPECT_EQ(registry.Find<Twin>(own)->argument_count, 4);
}

}  // namespace
}  // namespace ferry
