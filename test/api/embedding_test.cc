// What a program that embeds Ferry adds: custom calls, kernels, streams and memory of its own.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <string>
#include <thread>
#include <vector>

#include "ferry/api/ferry.h"
#include "ferry/api/ferry_c.h"
#include "ferry/runtime/device/custom_call_registry.h"

namespace ferry {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Four = std::array<float, 4>;

class EmbeddingTest : public ::testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<Executable>> CompileText(const std::string& text) {
    return Compile(executor_, {"test.hlo", text});
  }

  Buffer Upload(Four values, MemorySpace space = MemorySpace::kDevice) {
    const Shape shape = Shape(ElementType::kF32, {4}).WithSpace(space);
    return Buffer::FromBytes(executor_, shape, values.data()).value();
  }

  static Four Download(const Buffer& buffer) {
    Four values{};
    EXPECT_EQ(buffer.ToBytes(values.data()), absl::OkStatus());
    return values;
  }

  static std::string Calling(const std::string& target) {
    return "HloModule m\nENTRY e {\n  x = f32[4] parameter(0)\n"
           "  ROOT y = f32[4] custom-call(x), custom_call_target=\"" +
           target + "\"\n}";
  }

  std::shared_ptr<Executor> executor_ = OpenExecutor(Platform::kHost).value();
};

// Adds the first operand to the last, in place.
absl::Status AddInto(const CustomCall& call) {
  EXPECT_EQ(call.config, "say \"hi\"");
  EXPECT_EQ(call.operands[0].memory.space, MemorySpace::kHost);
  EXPECT_EQ(call.operands.back().memory, call.results[0].memory);
  return call.stream.RunOnCpu([call] {
    for (int i = 0; i < 4; ++i) {
      call.results[0].data<float>()[i] += call.operands[0].data<float>()[i];
    }
    return absl::OkStatus();
  });
}

TEST_F(EmbeddingTest, HandlerTakesHostMemoryAndUpdatesInPlace) {
  ASSERT_EQ(RegisterCustomCall("add_into", Platform::kHost, AddInto), absl::OkStatus());
  const auto executable = CompileText(R"(
    HloModule m, entry_computation_layout={(f32[4]{0:S(5)}, f32[4]{0})->(f32[4]{0}, f32[4]{0})}
    ENTRY e {
      h = f32[4] parameter(0)
      x = f32[4] parameter(1)
      n = f32[4] negate(x)
      pair = (f32[4], f32[4]) tuple(h, x)
      y = f32[4] custom-call(pair, n), custom_call_target="add_into",
          output_to_operand_aliasing={{}: (1, {})}, backend_config="say \"hi\""
      ROOT both = (f32[4], f32[4]) tuple(y, n)
    })");
  ASSERT_EQ(executable.status(), absl::OkStatus());
  RunStatistics statistics;
  const auto results =
      (*executable)
          ->Run({Upload({10, 20, 30, 40}, MemorySpace::kHost), Upload({1, 2, 3, 4})},
                {.shuffle = 1, .statistics = &statistics});
  ASSERT_EQ(results.status(), absl::OkStatus());
  EXPECT_THAT(Download((*results)[0]), ElementsAre(9, 18, 27, 36));
  EXPECT_THAT(Download((*results)[1]), ElementsAre(-1, -2, -3, -4));
  EXPECT_EQ(statistics.h2d_bytes, 0);
}

TEST_F(EmbeddingTest, SideEffectsRunInOrderThoughUnused) {
  static std::string log;
  const auto note = [](const CustomCall& call) {
    return call.stream.Call([text = call.config] { log += text; });
  };
  ASSERT_EQ(RegisterCustomCall("note", Platform::kHost, note), absl::OkStatus());
  const auto executable = CompileText(R"(
    HloModule m
    ENTRY e {
      t = token[] after-all()
      a = token[] custom-call(t), custom_call_target="note", custom_call_has_side_effect=true,
          backend_config="a"
      b = token[] custom-call(a), custom_call_target="note", custom_call_has_side_effect=true,
          backend_config="b"
      ROOT none = () tuple()
    })");
  ASSERT_EQ(executable.status(), absl::OkStatus());
  for (uint64_t seed = 0; seed < 4; ++seed) {
    ASSERT_EQ((*executable)->Run({}, {.shuffle = seed}).status(), absl::OkStatus());
  }
  EXPECT_EQ(log, "abababab");
}

void Reverse(void* const* arguments, int64_t begin, int64_t end) {
  const float* in = *static_cast<float**>(arguments[0]);
  float* out = *static_cast<float**>(arguments[1]);
  const int64_t count = *static_cast<int64_t*>(arguments[2]);
  for (int64_t i = begin * 3; i < std::min(end * 3, count); ++i) out[i] = in[count - 1 - i];
}

TEST_F(EmbeddingTest, KernelRunsFromThreadsOnTheirOwnStreamsAndMemory) {
  const KernelSpec kernel = {.image = {.names = {"reverse"}, .functions = {Reverse}},
                             .block_size = 3,
                             .argument_count = 3};
  ASSERT_EQ(RegisterCustomKernel("reverse", Platform::kHost, kernel), absl::OkStatus());
  const std::unique_ptr<Executable> executable = CompileText(Calling("reverse")).value();
  std::vector<std::jthread> threads;
  for (const float first : {10.F, 20.F, 30.F}) {
    threads.emplace_back([&, first] {
      const std::unique_ptr<Stream> stream = executor_->device().CreateStream().value();
      alignas(16) Four values{};
      const Buffer own = Buffer::Wrap(executor_, Shape(ElementType::kF32, {4}), values.data());
      ASSERT_EQ(stream->Call([&] { values = {first, 1, 2, 3}; }), absl::OkStatus());
      const auto results = executable->Run({own}, {.stream = stream.get()});
      ASSERT_EQ(results.status(), absl::OkStatus());
      EXPECT_THAT(Download((*results)[0]), ElementsAre(3, 2, 1, first));
    });
  }
}

TEST_F(EmbeddingTest, CustomCallErrors) {
  const auto fail = [](const CustomCall&) { return absl::DataLossError("dropped it"); };
  const auto message = [](const absl::Status& status) { return std::string(status.message()); };
  EXPECT_THAT(message(CompileText(Calling("fail")).status()), HasSubstr("test.hlo:4:"));
  ASSERT_EQ(RegisterCustomCall("fail", Platform::kCuda, fail), absl::OkStatus());
  EXPECT_THAT(message(CompileText(Calling("fail")).status()), HasSubstr("not registered for host"));
  ASSERT_EQ(RegisterCustomCall("fail", Platform::kHost, fail), absl::OkStatus());
  EXPECT_EQ(CompileText(Calling("fail")).value()->Run({Upload({})}).status(),
            absl::DataLossError("step 'y': dropped it"));
  EXPECT_TRUE(absl::IsAlreadyExists(RegisterCustomCall("fail", Platform::kHost, fail)));
  EXPECT_TRUE(absl::IsAlreadyExists(RegisterCustomCall("MoveToHost", Platform::kHost, fail)));
}

std::string Message(FerryError* error) {
  const std::string message = error != nullptr ? ferry_error_message(error) : "";
  ferry_error_destroy(error);
  return message;
}

TEST(CApiTest, RejectsBadInputAndKeepsTheArguments) {
  FerryDevice* device = nullptr;
  ASSERT_EQ(Message(ferry_device_open("host", 0, &device)), "");
  const std::string hlo = R"(HloModule m, input_output_alias={ {}: (0, {}, may-alias) }
    ENTRY e { x = f32[4] parameter(0)  ROOT y = f32[4] negate(x) })";
  // As from an older header, whose struct ends before the limit: the -1 must not be read.
  const FerryCompileOptions older = {offsetof(FerryCompileOptions, device_memory_limit), "m", -1};
  FerryExecutable* executable = nullptr;
  ASSERT_EQ(Message(ferry_compile(device, hlo.data(), hlo.size(), &older, &executable)), "");

  FerryBuffer* buffer = nullptr;
  const auto create = [&](const char* type, int64_t size) {
    const FerryShape shape = {type, 1, &size, FERRY_SPACE_HOST};
    return Message(ferry_buffer_create(device, &shape, nullptr, &buffer));
  };
  EXPECT_THAT(create("f33", 4), HasSubstr("unknown element type 'f33'"));
  EXPECT_THAT(create("f32", -1), HasSubstr("negative or too large"));
  EXPECT_THAT(create("f32", INT64_MAX), HasSubstr("negative or too large"));
  ASSERT_EQ(create("f32", 4), "");
  ferry_device_destroy(device);

  FerryBuffer* result = nullptr;
  EXPECT_THAT(Message(ferry_execute(executable, &buffer, 1, &result, 1, nullptr, nullptr)),
              HasSubstr("in host memory, expected f32[4] in device memory"));
  EXPECT_THAT(Message(ferry_execute(executable, &buffer, 1, nullptr, 1, nullptr, nullptr)),
              HasSubstr("null"));
  EXPECT_FALSE(ferry_buffer_is_donated(buffer));
  float one = 0;
  EXPECT_THAT(Message(ferry_buffer_read(buffer, &one, sizeof(one))), HasSubstr("expected 16"));
  ferry_executable_destroy(executable);
  ferry_buffer_destroy(buffer);
}

}  // namespace
}  // namespace ferry
