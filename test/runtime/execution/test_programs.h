// Hand-built programs on 64-bit words, and the means to run them.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ferry/runtime/execution/executable.h"
#include "ferry/runtime/program/run_state.h"
#include "ferry/runtime/program/steps/control_flow.h"
#include "ferry/runtime/program/steps/host_execute.h"
#include "ferry/runtime/program/steps/kernel_thunk.h"
#include "ferry/runtime/program/steps/memory_thunks.h"

namespace ferry {

using Words = std::vector<uint64_t>;
using ThunkPtr = std::unique_ptr<Thunk>;

inline constexpr MemorySpace kDevice = MemorySpace::kDevice;
inline constexpr MemorySpace kHost = MemorySpace::kHost;
inline constexpr int64_t kWord = sizeof(uint64_t);

MATCHER(Succeeds, "") { return arg.ok(); }

MATCHER_P(FailsWith, text, "") {
  return !arg.ok() && arg.ToString().find(text) != std::string::npos;
}

template <typename T>
T ValueOf(absl::StatusOr<T> result) {
  EXPECT_THAT(result.status(), Succeeds());
  FERRY_CHECK(result.ok());
  return *std::move(result);
}

template <typename... Thunks>
ThunkSequence Steps(Thunks... thunks) {
  ThunkSequence sequence;
  (sequence.push_back(std::move(thunks)), ...);
  return sequence;
}

Shape WordsShape(int64_t count, MemorySpace space = kDevice);
PlacedSlice WordsAt(PlacedSlice array, int64_t index, int64_t count = 1);
// The first word of `array` in a loop's first iteration, the second in the next, and so on.
PlacedSlice Ring(PlacedSlice array, int32_t loop);

// What Mix does to each word: not commutative, so that any change of order shows.
constexpr uint64_t Mixed(uint64_t into, uint64_t from) { return (into * 31) + from + 1; }

ThunkPtr Mix(std::string name, PlacedSlice from, PlacedSlice into);
ThunkPtr Copy(std::string name, PlacedSlice from, PlacedSlice to);
ThunkPtr Zero(std::string name, PlacedSlice target);
ThunkPtr LoadWord(std::string name, PlacedSlice array, ScalarExprPtr index, PlacedSlice word);
ThunkPtr Repeat(int32_t loop, int64_t trip_count, ThunkSequence body);
ThunkPtr Start(std::string name, std::shared_ptr<const HostCall> call);
ThunkPtr Done(std::string name, std::shared_ptr<const HostCall> call);

// A step that declares `uses` and, if given, runs `work` on its stream with the memory of
// `touched`.
ThunkPtr Custom(std::string name, Lane lane, BufferUses uses, Slice touched = {},
                std::function<absl::Status(uint64_t*)> work = nullptr);

class ProgramBuilder {
 public:
  ProgramBuilder();

  PlacedSlice Argument(int64_t words, MemorySpace space = kDevice);
  PlacedSlice Result(int64_t words, MemorySpace space = kDevice);
  PlacedSlice Donated(int64_t words, MemorySpace space = kDevice);
  PlacedSlice Temporary(int64_t words, MemorySpace space = kDevice);
  PlacedSlice Constant(const Words& words);
  // With staging of its own if it needs any.
  HostOperand Operand(PlacedSlice placed);
  int32_t NewLoop() { return program_.loop_count++; }

  std::shared_ptr<Program> Build(ThunkSequence thunks);

 private:
  PlacedSlice Add(int64_t words, MemorySpace space, bool is_argument, bool is_result);

  Program program_;
};

// For the host: mixes its second argument into its first, which is donated. Runs `hook` first.
std::shared_ptr<const Program> HostMixProgram(int64_t words,
                                              std::function<absl::Status()> hook = nullptr);

class ExecutionTest : public testing::Test {
 protected:
  Buffer Upload(const Words& words, MemorySpace space = kDevice);
  static Words Download(const Buffer& buffer);
  std::unique_ptr<Executable> Load(std::shared_ptr<const Program> program);
  // With arguments in the spaces that it expects. Sets `statistics_`.
  absl::StatusOr<std::vector<Words>> TryRun(const Executable& executable,
                                            const std::vector<Words>& arguments,
                                            RunOptions options = {});
  std::vector<Words> Run(std::shared_ptr<const Program> program,
                         const std::vector<Words>& arguments, const RunOptions& options = {});

  std::shared_ptr<Executor> executor_ = ValueOf(Executor::Open(Platform::kHost));
  RunStatistics statistics_;
};

}  // namespace ferry
