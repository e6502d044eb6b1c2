// Runs that nobody waits for, as C++ and C callers see them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <semaphore>
#include <string>
#include <vector>

#include "ferry/api/ferry.h"
#include "ferry/api/ferry_c.h"
#include "ferry/runtime/execution/run_queue.h"

namespace ferry {
namespace {

using ::testing::HasSubstr;

// Each run takes a permit before it goes on, and fails for a negative argument.
constexpr std::string_view kGatedIncrement = R"(
  HloModule increment, input_output_alias={ {}: (0, {}, may-alias) }
  ENTRY main {
    x = s32[] parameter(0)
    passed = s32[] custom-call(x), custom_call_target="async_test_gate", backend_config="the gate"
    one = s32[] constant(1)
    ROOT sum = s32[] add(passed, one)
  })";

std::counting_semaphore<> permits(0);

FerryError* Gate(void* /*user*/, const FerryHostCall* call) {
  permits.acquire();
  if (*static_cast<const int32_t*>(call->operands[0].data) < 0) {
    return ferry_error_create(3, (std::string(call->config) + " is shut").c_str());
  }
  std::memcpy(call->results[0].data, call->operands[0].data, call->results[0].size);
  return nullptr;
}

class AsyncTest : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    ASSERT_EQ(ferry_register_host_function("async_test_gate", Gate, nullptr), nullptr);
  }

  std::vector<Buffer> Argument(int32_t value) {
    return {Buffer::FromBytes(executor_, Shape::Scalar(ElementType::kS32), &value).value()};
  }

  static absl::StatusOr<int32_t> Read(const Buffer& buffer) {
    int32_t value = 0;
    FERRY_RETURN_IF_ERROR(buffer.ToBytes(&value));
    return value;
  }

  std::shared_ptr<Executor> executor_ = OpenExecutor(Platform::kHost).value();
  std::unique_ptr<Executable> executable_ =
      Compile(executor_, {"test.hlo", std::string(kGatedIncrement)}).value();
};

TEST_F(AsyncTest, AChainIsEnqueuedAtOnceAndUpdatesInPlace) {
  std::vector<Buffer> state = Argument(0);
  const void* address = state[0].memory().data;
  for (int i = 0; i < 5; ++i) state = executable_->RunAsync(std::move(state)).value().results;
  EXPECT_FALSE(state[0].ready()->is_ready());
  permits.release(5);
  EXPECT_EQ(Read(state[0]).value(), 5);
  EXPECT_EQ(state[0].memory().data, address);
}

TEST_F(AsyncTest, AnEarlierReaderSeesWhatALaterRunOverwrites) {
  std::vector<Buffer> state = Argument(7);
  const PendingRun reader = executable_->RunAsync(state).value();
  const PendingRun writer = executable_->RunAsync(std::move(state)).value();
  permits.release(2);
  EXPECT_EQ(Read(writer.results[0]).value(), 8);
  EXPECT_EQ(Read(reader.results[0]).value(), 8);
}

TEST_F(AsyncTest, AFailureReachesWhatDependsOnItAndNothingElse) {
  const PendingRun failed = executable_->RunAsync(Argument(-1)).value();
  const PendingRun dependent = executable_->RunAsync(failed.results).value();
  const PendingRun other = executable_->RunAsync(Argument(1)).value();
  permits.release(2);
  EXPECT_THAT(failed.done->Await().ToString(), HasSubstr("step 'passed': the gate is shut"));
  EXPECT_EQ(Read(dependent.results[0]).status(), failed.done->Await());
  EXPECT_EQ(executable_->Run(dependent.results).status(), failed.done->Await());
  EXPECT_EQ(dependent.results[0].memory().data, nullptr);
  EXPECT_EQ(Read(other.results[0]).value(), 2);
}

TEST_F(AsyncTest, ArgumentsAreCheckedAtOnce) {
  EXPECT_TRUE(absl::IsInvalidArgument(executable_->RunAsync({}).status()));
}

TEST_F(AsyncTest, ARunOutlivesAllThatStartedIt) {
  const std::shared_ptr<Completion> done = executable_->RunAsync(Argument(1)).value().done;
  const std::weak_ptr<Executor> watcher = executor_;
  executable_.reset();
  executor_.reset();
  permits.release();
  EXPECT_EQ(done->Await(), absl::OkStatus());
  EXPECT_TRUE(watcher.expired());
}

TEST_F(AsyncTest, MoreRunsThanTheQueueHolds) {
  constexpr int kRuns = 10 * RunQueue::kMostPending;
  permits.release(kRuns);
  std::vector<Buffer> state = Argument(0);
  for (int i = 0; i < kRuns; ++i) state = executable_->RunAsync(std::move(state)).value().results;
  EXPECT_EQ(Read(state[0]).value(), kRuns);
}

TEST_F(AsyncTest, FromC) {
  FerryDevice* device = nullptr;
  FerryExecutable* executable = nullptr;
  ASSERT_EQ(ferry_device_open("host", 0, &device), nullptr);
  ASSERT_EQ(
      ferry_compile(device, kGatedIncrement.data(), kGatedIncrement.size(), nullptr, &executable),
      nullptr);
  const FerryShape shape = {"s32"};
  for (int32_t value : {4, -1}) {
    FerryBuffer* argument = nullptr;
    FerryBuffer* result = nullptr;
    FerryEvent* done = nullptr;
    ASSERT_EQ(ferry_buffer_create(device, &shape, &value, &argument), nullptr);
    ASSERT_EQ(ferry_execute_async(executable, &argument, 1, &result, 1, &done), nullptr);
    EXPECT_TRUE(ferry_buffer_is_donated(argument));
    EXPECT_FALSE(ferry_event_is_ready(done));
    permits.release();
    const bool fails = value < 0;
    for (FerryError* error : {ferry_event_wait(done), ferry_buffer_read(result, &value, 4)}) {
      EXPECT_EQ(error != nullptr ? ferry_error_code(error) : 0, fails ? 3 : 0);
      ferry_error_destroy(error);
    }
    EXPECT_EQ(value, fails ? -1 : 5);
    ferry_event_destroy(done);
    ferry_buffer_destroy(argument);
    ferry_buffer_destroy(result);
  }
  ferry_executable_destroy(executable);
  ferry_device_destroy(device);
}

}  // namespace
}  // namespace ferry
