// The C interface of 0.1. A program that was built against it must work without being built again.

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <string_view>
#include <type_traits>

#include "ferry/api/ferry_c.h"

namespace {

static_assert(FERRY_SPACE_DEVICE == 0 && FERRY_SPACE_HOST == 1 && sizeof(FerrySpace) == 4);

#define FIELD(Struct, field, Type, offset)                       \
  static_assert(std::is_same_v<decltype(Struct::field), Type> && \
                offsetof(Struct, field) == (offset))

static_assert(sizeof(FerryShape) == 32, "it is returned by value and in arrays, so cannot grow");
FIELD(FerryShape, type, const char*, 0);
FIELD(FerryShape, rank, size_t, 8);
FIELD(FerryShape, dims, const int64_t*, 16);
FIELD(FerryShape, space, FerrySpace, 24);

constexpr size_t kOptionsSize = 56;
FIELD(FerryCompileOptions, struct_size, size_t, 0);
FIELD(FerryCompileOptions, file_name, const char*, 8);
FIELD(FerryCompileOptions, device_memory_limit, int64_t, 16);
FIELD(FerryCompileOptions, host_memory_limit, int64_t, 24);
FIELD(FerryCompileOptions, exact_f32, bool, 32);
FIELD(FerryCompileOptions, cache_folder, const char*, 40);
FIELD(FerryCompileOptions, resident_argument_bytes, int64_t, 48);

constexpr size_t kStatisticsSize = 48;
FIELD(FerryStatistics, struct_size, size_t, 0);
FIELD(FerryStatistics, device_peak_bytes, int64_t, 8);
FIELD(FerryStatistics, host_peak_bytes, int64_t, 16);
FIELD(FerryStatistics, h2d_bytes, int64_t, 24);
FIELD(FerryStatistics, d2h_bytes, int64_t, 32);
FIELD(FerryStatistics, host_compute_calls, int64_t, 40);

// Compiles only if the header gives the function that type.
#define EXPECT_EXPORTED(function, ...)                            \
  static_assert(std::is_same_v<decltype(function), __VA_ARGS__>); \
  EXPECT_NE(dlsym(RTLD_DEFAULT, #function), nullptr) << #function

TEST(ReleasedC, FunctionsKeepTheirNamesAndTypes) {
  using Error = FerryError*;
  using Device = const FerryDevice*;
  using Buffer = const FerryBuffer*;
  using Executable = const FerryExecutable*;
  EXPECT_EXPORTED(ferry_api_version, int());
  EXPECT_EXPORTED(ferry_error_code, int(const FerryError*));
  EXPECT_EXPORTED(ferry_error_message, const char*(const FerryError*));
  EXPECT_EXPORTED(ferry_error_destroy, void(FerryError*));
  EXPECT_EXPORTED(ferry_device_open, Error(const char*, int, FerryDevice**));
  EXPECT_EXPORTED(ferry_device_platform, const char*(Device));
  EXPECT_EXPORTED(ferry_device_name, const char*(Device));
  EXPECT_EXPORTED(ferry_device_stream, void*(Device));
  EXPECT_EXPORTED(ferry_device_synchronize, Error(Device));
  EXPECT_EXPORTED(ferry_device_take_warnings, Error(Device));
  EXPECT_EXPORTED(ferry_device_destroy, void(FerryDevice*));
  EXPECT_EXPORTED(ferry_buffer_create,
                  Error(Device, const FerryShape*, const void*, FerryBuffer**));
  EXPECT_EXPORTED(ferry_buffer_wrap, Error(Device, const FerryShape*, void*, FerryBuffer**));
  EXPECT_EXPORTED(ferry_buffer_copy, Error(Buffer, FerrySpace, FerryBuffer**));
  EXPECT_EXPORTED(ferry_buffer_share, Error(Buffer, FerryBuffer**));
  EXPECT_EXPORTED(ferry_buffer_read, Error(Buffer, void*, size_t));
  EXPECT_EXPORTED(ferry_buffer_shape, FerryShape(Buffer));
  EXPECT_EXPORTED(ferry_buffer_is_donated, bool(Buffer));
  EXPECT_EXPORTED(ferry_buffer_data, void*(Buffer));
  EXPECT_EXPORTED(ferry_buffer_destroy, void(FerryBuffer*));
  EXPECT_EXPORTED(ferry_compile, Error(Device, const char*, size_t, const FerryCompileOptions*,
                                       FerryExecutable**));
  EXPECT_EXPORTED(ferry_executable_parameters, const FerryShape*(Executable, size_t*));
  EXPECT_EXPORTED(ferry_executable_results, const FerryShape*(Executable, size_t*));
  EXPECT_EXPORTED(ferry_executable_warnings, const char*(Executable));
  EXPECT_EXPORTED(ferry_executable_report, const char*(Executable));
  EXPECT_EXPORTED(ferry_executable_destroy, void(FerryExecutable*));
  EXPECT_EXPORTED(ferry_parse_size, Error(const char*, int64_t*));
  EXPECT_EXPORTED(ferry_execute, Error(Executable, FerryBuffer* const*, size_t, FerryBuffer**,
                                       size_t, void*, FerryStatistics*));
}

// What follows an old program's struct is not Ferry's to read or write.
TEST(ReleasedC, StructsMayHaveTheirReleasedSizes) {
  constexpr std::string_view kHlo = "ENTRY e { x = f32[] parameter(0) ROOT y = f32[] negate(x) }";
  std::array<int64_t, 32> options;
  options.fill(-1);
  std::memset(options.data(), 0, kOptionsSize);
  options[0] = kOptionsSize;
  std::array<int64_t, 32> statistics;
  statistics.fill(-1);
  statistics[0] = kStatisticsSize;

  FerryDevice* device = nullptr;
  FerryExecutable* executable = nullptr;
  FerryBuffer* argument = nullptr;
  FerryBuffer* result = nullptr;
  const FerryShape shape = {"f32", 0, nullptr, FERRY_SPACE_DEVICE};
  float value = 3;
  ASSERT_EQ(ferry_device_open("host", 0, &device), nullptr);
  ASSERT_EQ(ferry_compile(device, kHlo.data(), kHlo.size(),
                          reinterpret_cast<FerryCompileOptions*>(options.data()), &executable),
            nullptr);
  ASSERT_EQ(ferry_buffer_create(device, &shape, &value, &argument), nullptr);
  ASSERT_EQ(ferry_execute(executable, &argument, 1, &result, 1, nullptr,
                          reinterpret_cast<FerryStatistics*>(statistics.data())),
            nullptr);
  ASSERT_EQ(ferry_buffer_read(result, &value, sizeof(value)), nullptr);
  EXPECT_EQ(value, -3);
  EXPECT_GT(statistics[1], 0);
  EXPECT_EQ(std::ranges::count(statistics, -1), statistics.size() - kStatisticsSize / 8);
  ferry_buffer_destroy(result);
  ferry_buffer_destroy(argument);
  ferry_executable_destroy(executable);
  ferry_device_destroy(device);
}

}  // namespace
