#include "test/runtime/platforms/platform_test.h"

#include <chrono>
#include <map>
#include <random>

#include "test/runtime/platforms/fake_cuda.h"

namespace ferry {

Bytes Pattern(int64_t size, uint32_t seed) {
  std::minstd_rand random(seed);
  Bytes bytes(size);
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random() >> 8);
  return bytes;
}

DeviceMemory AsMemory(Bytes& bytes) {
  return {bytes.data(), static_cast<int64_t>(bytes.size()), kHost};
}

Gate::Gate(Stream& stream) {
  EXPECT_OK(stream.Call([opened = opened_.get_future().share()] {
    EXPECT_EQ(opened.wait_for(std::chrono::seconds(20)), std::future_status::ready)
        << "the test was held up by a stream that it had held up itself";
  }));
}

void DeviceFixture::Use(std::unique_ptr<Device> device) {
  device_ = std::move(device);
  stream_ = device_->CreateStream().value();
  other_ = device_->CreateStream().value();
}

void DeviceFixture::TearDown() {
  if (device_ == nullptr) return;
  EXPECT_OK(stream_->Synchronize());
  EXPECT_OK(other_->Synchronize());
  owned_.clear();
  EXPECT_THAT(device_->TakeWarnings(), testing::IsEmpty());
}

DeviceMemory DeviceFixture::Allocate(int64_t bytes, MemorySpace space) {
  return owned_.emplace_back(*device_, device_->Allocate(bytes, space).value()).memory();
}

DeviceMemory DeviceFixture::Upload(Bytes bytes, MemorySpace space) {
  const DeviceMemory memory = Allocate(std::ssize(bytes), space);
  EXPECT_OK(stream_->Copy(AsMemory(bytes), memory));
  EXPECT_OK(stream_->Synchronize());
  return memory;
}

Bytes DeviceFixture::Download(DeviceMemory memory) {
  Bytes bytes(memory.size);
  EXPECT_OK(stream_->Copy(memory, AsMemory(bytes)));
  EXPECT_OK(stream_->Synchronize());
  return bytes;
}

std::unique_ptr<Event> DeviceFixture::NewEvent(bool for_timing) {
  return device_->CreateEvent(for_timing).value();
}

void PlatformTest::SetUp() {
  // Keeps a GPU's context alive between the tests, each of which would take a second to make it.
  static std::map<std::string, absl::StatusOr<std::unique_ptr<Device>>>& first_opened =
      *new std::map<std::string, absl::StatusOr<std::unique_ptr<Device>>>;
  if (!first_opened.contains(GetParam())) first_opened.emplace(GetParam(), OpenAnother());

  absl::StatusOr<std::unique_ptr<Device>> device = OpenAnother();
  if (absl::IsNotFound(device.status())) GTEST_SKIP() << device.status().message();
  ASSERT_OK(device);
  Use(*std::move(device));
}

absl::StatusOr<std::unique_ptr<Device>> PlatformTest::OpenAnother() const {
  for (const Platform platform : kPlatforms) {
    if (Spelling(platform) == GetParam()) return OpenDevice(platform);
  }
  return OpenFakeCuda({});
}

}  // namespace ferry
