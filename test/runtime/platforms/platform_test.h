// The fixture of the contract tests, which run on every platform that is present.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "ferry/runtime/device/device.h"
#include "ferry/runtime/device/device_memory_handle.h"
#include "ferry/support/math.h"

#define EXPECT_OK(...) EXPECT_EQ(::ferry::StatusOf(__VA_ARGS__), absl::OkStatus())
#define ASSERT_OK(...) ASSERT_EQ(::ferry::StatusOf(__VA_ARGS__), absl::OkStatus())

namespace ferry {

using Bytes = std::vector<uint8_t>;
using Code = absl::StatusCode;

inline constexpr MemorySpace kDevice = MemorySpace::kDevice;
inline constexpr MemorySpace kHost = MemorySpace::kHost;

inline absl::Status StatusOf(absl::Status status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER_P2(FailsWith, code, text, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << "which is " << status;
  return status.code() == code && status.message().find(text) != absl::string_view::npos;
}

// Bytes that repeat with no period that a wrong stride could hide behind.
Bytes Pattern(int64_t size, uint32_t seed = 1);

// Pageable memory, as a stream takes it.
DeviceMemory AsMemory(Bytes& bytes);

// Holds a stream up until it is opened or destroyed. A test that cannot get as far as opening it
// fails in the end, rather than hanging.
class Gate {
 public:
  explicit Gate(Stream& stream);
  void Open() { opened_.set_value(); }

 private:
  std::promise<void> opened_;
};

// A device with two streams, and memory that lasts for the test.
class DeviceFixture : public testing::Test {
 protected:
  void Use(std::unique_ptr<Device> device);
  void TearDown() override;

  DeviceMemory Allocate(int64_t bytes, MemorySpace space);
  // These two wait for `stream_`.
  DeviceMemory Upload(Bytes bytes, MemorySpace space);
  Bytes Download(DeviceMemory memory);
  std::unique_ptr<Event> NewEvent(bool for_timing = false);

  std::unique_ptr<Device> device_;
  std::vector<DeviceMemoryHandle> owned_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Stream> other_;
};

class PlatformTest : public DeviceFixture, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override;
  absl::StatusOr<std::unique_ptr<Device>> OpenAnother() const;
};

// "fake_cuda" is the CUDA platform over the driver in fake_cuda.h.
#define INSTANTIATE_FOR_ALL_PLATFORMS(suite)                                                      \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values("host", "simt", "cuda", "rocm", "fake_cuda"), \
                           [](const auto& test) { return test.param; })

}  // namespace ferry
