// test/plugin checks the policy through JAX. This is for the threads, and runs under TSan too.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <thread>
#include <vector>

#include "ferry/runtime/execution/run_queue.h"
#include "ferry/runtime/program/steps/memory_thunks.h"
#include "ferry/runtime/residence/managed_device.h"

namespace ferry {
namespace {

using ::testing::Each;

constexpr int64_t kBytes = 128 * 1024;
constexpr int64_t kLimit = 5 * kBytes;

const Shape& ByteArray() {
  static const Shape shape(ElementType::kU8, {kBytes});
  return shape;
}

// Copies its second argument over its first, which is donated, by way of a temporary.
std::shared_ptr<const Program> Assignment(MemorySpace home) {
  auto program = std::make_shared<Program>();
  program->argument_shapes = {ByteArray().WithSpace(home), ByteArray()};
  program->result_shapes = {ByteArray().WithSpace(home)};
  program->allocations = {{home, kBytes, 0, 0},
                          {MemorySpace::kDevice, kBytes, 1},
                          {MemorySpace::kDevice, kBytes},
                          {.size = kBytes, .constants = std::vector<std::byte>(kBytes)}};
  const auto whole = [&](int32_t allocation) { return Place(*program, {allocation, 0, kBytes}); };
  program->thunks.push_back(std::make_unique<CopyThunk>("in", whole(1), whole(2)));
  program->thunks.push_back(std::make_unique<CopyThunk>("out", whole(2), whole(0)));
  return program;
}

void AssignAtRandom(ManagedDevice& device, int seed) {
  std::mt19937 random(seed);
  std::vector<uint8_t> expected(4);
  std::vector<ManagedArrayPtr> arrays(expected.size());
  const auto put = [&](size_t i) {
    expected[i] = random();
    arrays[i] = device.Put(ByteArray(), std::vector(kBytes, expected[i]).data()).value();
  };
  for (size_t i = 0; i < arrays.size(); ++i) put(i);
  std::shared_ptr<ManagedProgram> program;
  for (int step = 0; step < 100; ++step) {
    if (step % 10 == 0) program = device.Load(Assignment(kSpaces[random() % 2])).value();
    const size_t to = random() % arrays.size();
    const size_t from = (to + 1 + random() % 3) % arrays.size();
    arrays[to] = device.RunAsync(program, {{arrays[to], true}, {arrays[from]}}, {ByteArray()})
                     .value()
                     .results[0];
    expected[to] = expected[from];
    if (step % 2 == 0) put(from);
    if (step % 3 == 0) arrays[to] = device.CopyAsync(arrays[to], kSpaces[random() % 2]);
    if (step % 5 != 0) continue;
    std::vector<uint8_t> bytes(kBytes);
    ASSERT_EQ(arrays[to]->Read(bytes.data()), absl::OkStatus());
    ASSERT_EQ(bytes, std::vector(kBytes, expected[to]));
  }
}

TEST(ResidenceTest, ThreadsStayWithinOneLimitAndLeaveNothingBehind) {
  const std::shared_ptr<Executor> executor = Executor::Open(Platform::kHost).value();
  ManagedDevice device(executor, {.device_bytes = kLimit});
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int seed = 0; seed < 4; ++seed)
      threads.emplace_back(AssignAtRandom, std::ref(device), seed);
  }
  executor->run_queue().Drain();
  const ManagedDevice::Statistics statistics = device.statistics();
  EXPECT_THAT(statistics.usage.values, Each(::testing::Field(&SpaceUsage::bytes, 0)));
  EXPECT_EQ(statistics.usage[MemorySpace::kDevice].peak_bytes, kLimit);
  EXPECT_GT(statistics.moved_bytes, 0);
}

}  // namespace
}  // namespace ferry
