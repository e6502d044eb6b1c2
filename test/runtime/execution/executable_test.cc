// Runs of hand-built programs: what steps do, what overlaps, and the arguments and options.
#include <array>
#include <atomic>
#include <future>
#include <numeric>
#include <set>
#include <thread>

#include "test/runtime/execution/test_programs.h"

namespace ferry {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Words Iota(int64_t count) {
  Words words(count);
  std::iota(words.begin(), words.end(), 0);
  return words;
}

using Thunks = ExecutionTest;

TEST_F(Thunks, ExtractAStridedBoxWithClampedStarts) {
  ProgramBuilder b;
  const PlacedSlice array = b.Argument(24, kHost);
  const PlacedSlice index = b.Argument(1);
  const PlacedSlice piece = b.Result(4);
  const ArrayBox box{
      .array_dims = {2, 3, 4},
      .sizes = {2, 1, 2},
      .strides = {1, 1, 2},
      .starts = {ConstantExpr(-5), LoadExpr(index.slice, ElementType::kS64), ConstantExpr(9)},
      .element_bytes = kWord};
  const auto executable = Load(b.Build(Steps(std::make_unique<SliceCopyThunk>(
      "load", SliceCopyThunk::Kind::kExtract, array, piece, box))));
  EXPECT_THAT(ValueOf(TryRun(*executable, {Iota(24), {1}})), ElementsAre(Words{5, 7, 17, 19}));
  EXPECT_THAT(ValueOf(TryRun(*executable, {Iota(24), {7}})), ElementsAre(Words{9, 11, 21, 23}));
  EXPECT_EQ(statistics_.h2d_bytes, 4 * kWord);
  EXPECT_EQ(statistics_.d2h_bytes, 0);
  EXPECT_EQ(statistics_.synchronizations, 1);
}

TEST_F(Thunks, InsertAColumnAndDeclareOnlyItsRange) {
  ProgramBuilder b;
  const PlacedSlice array = b.Donated(9, kHost);
  const PlacedSlice piece = b.Constant({70, 80});
  const ArrayBox box{.array_dims = {3, 3},
                     .sizes = {2, 1},
                     .starts = {ConstantExpr(1), ConstantExpr(1)},
                     .element_bytes = kWord};
  auto store =
      std::make_unique<SliceCopyThunk>("store", SliceCopyThunk::Kind::kInsert, array, piece, box);
  const Slice range = WordsAt(array, 4, 4).slice;
  EXPECT_THAT(store->Uses(), ElementsAre(Reads(piece.slice), Writes(range), Reads(range)));
  EXPECT_THAT(Run(b.Build(Steps(std::move(store))), {Iota(9)}, {.check_uses = true}),
              ElementsAre(Words{0, 1, 2, 3, 70, 5, 6, 80, 8}));
  EXPECT_EQ(statistics_.d2h_bytes, 2 * kWord);
}

TEST_F(Thunks, ALoopEndsWhenItsConditionSaysSo) {
  ProgramBuilder b;
  const PlacedSlice flags = b.Argument(4, kHost);
  const PlacedSlice sum = b.Donated(1);
  const PlacedSlice flag = b.Temporary(1);
  const int32_t loop = b.NewLoop();
  const auto executable = Load(b.Build(Steps(std::make_unique<WhileThunk>(
      "loop", loop, Steps(LoadWord("flag", flags, IterationExpr(loop), flag)),
      LoadExpr(flag.slice, ElementType::kU64), Steps(Mix("add", flag, sum))))));
  EXPECT_THAT(ValueOf(TryRun(*executable, {{0, 1, 1, 0}, {7}})), ElementsAre(Words{7}));
  EXPECT_THAT(ValueOf(TryRun(*executable, {{2, 3, 0, 1}, {7}})),
              ElementsAre(Words{Mixed(Mixed(7, 2), 3)}));
  EXPECT_EQ(statistics_.synchronizations, 3);
}

TEST_F(Thunks, AnIndexOutOfRangeTakesTheLastBranch) {
  ProgramBuilder b;
  const PlacedSlice index = b.Argument(1);
  const PlacedSlice values = b.Constant({10, 11, 12});
  const PlacedSlice result = b.Result(1);
  std::vector<ThunkSequence> branches(3);
  for (int i = 0; i < 3; ++i) branches[i] = Steps(Copy("pick", WordsAt(values, i), result));
  const auto executable = Load(b.Build(Steps(std::make_unique<ConditionalThunk>(
      "choose", LoadExpr(index.slice.Part(0, 4), ElementType::kS32), std::move(branches)))));
  for (const auto& [given, expected] :
       {std::pair<uint64_t, uint64_t>{0, 10}, {1, 11}, {3, 12}, {0xffffffff, 12}}) {
    EXPECT_THAT(ValueOf(TryRun(*executable, {{given}})), ElementsAre(Words{expected}));
  }
}

// In these, one step is held up until a later one has run, so a needless wait would never end.
class Overlap : public ExecutionTest {
 protected:
  absl::Status Hold() {
    return future_.wait_for(std::chrono::minutes(1)) == std::future_status::ready
               ? absl::OkStatus()
               : absl::DeadlineExceededError("the later step never ran");
  }

  absl::Status Release() {
    released_.set_value();
    return absl::OkStatus();
  }

  std::promise<void> released_;
  const std::shared_future<void> future_ = released_.get_future();
};

TEST_F(Overlap, LoadsRunAWholeRingAheadOfCompute) {
  ProgramBuilder b;
  const int32_t loop = b.NewLoop();
  const Slice ring = Ring(b.Temporary(3), loop).slice;
  uint64_t loads = 0;
  Words seen;
  const auto load = [&](uint64_t* slot) {
    *slot = loads++;
    return loads == 3 ? Release() : absl::OkStatus();
  };
  const auto use = [&](const uint64_t* slot) {
    const absl::Status status = Hold();
    seen.push_back(*slot);
    return status;
  };
  Run(b.Build(Steps(Repeat(loop, 10,
                           Steps(Custom("load", Lane::kHostToDevice, {Writes(ring)}, ring, load),
                                 Custom("use", Lane::kCompute, {Reads(ring)}, ring, use))))),
      {});
  EXPECT_EQ(seen, Iota(10));
  EXPECT_EQ(statistics_.synchronizations, 0);
}

TEST_F(Overlap, AScalarLoadWaitsOnlyForItsWriter) {
  ProgramBuilder b;
  const PlacedSlice index = b.Temporary(1);
  std::vector<ThunkSequence> branches(1);
  branches[0] =
      Steps(Custom("release", Lane::kHostToDevice, {}, {}, [&](uint64_t*) { return Release(); }));
  Run(b.Build(Steps(Zero("index", index),
                    Custom("hold", Lane::kCompute, {}, {}, [&](uint64_t*) { return Hold(); }),
                    std::make_unique<ConditionalThunk>(
                        "choose", LoadExpr(index.slice, ElementType::kS64), std::move(branches)))),
      {});
}

TEST_F(Overlap, HostCallsRunBesideTheDeviceAndTheLaunchingThread) {
  ProgramBuilder b;
  const PlacedSlice x = b.Donated(2, kHost);
  const PlacedSlice y = b.Argument(2);
  const PlacedSlice z = b.Result(2);
  const auto callee = HostMixProgram(2, [&] { return Hold(); });
  const auto in_place =
      std::make_shared<HostCall>(HostCall{callee, {b.Operand(x), b.Operand(y)}, {b.Operand(x)}});
  const auto staged =
      std::make_shared<HostCall>(HostCall{callee, {b.Operand(y), b.Operand(y)}, {b.Operand(z)}});
  const auto program =
      b.Build(Steps(Start("a", in_place), Start("b", staged),
                    Custom("release", Lane::kCompute, {}, {}, [&](uint64_t*) { return Release(); }),
                    Done("b.done", staged), Mix("use", y, z), Done("a.done", in_place)));
  EXPECT_THAT(Run(program, {{1, 2}, {3, 4}}),
              ElementsAre(Words{Mixed(1, 3), Mixed(2, 4)},
                          Words{Mixed(Mixed(3, 3), 3), Mixed(Mixed(4, 4), 4)}));
  EXPECT_EQ(statistics_.host_compute_calls, 2);
  EXPECT_EQ(statistics_.d2h_bytes, 6 * kWord);
  EXPECT_EQ(statistics_.h2d_bytes, 2 * kWord);
  EXPECT_EQ(statistics_.device_peak_bytes, 4 * kWord);
  EXPECT_EQ(statistics_.host_peak_bytes, 10 * kWord);
}

class Arguments : public ExecutionTest {
 protected:
  Buffer RunOn(Buffer into, Buffer from) {
    std::vector<Buffer> arguments;
    arguments.push_back(std::move(into));
    arguments.push_back(std::move(from));
    return ValueOf(mix_->Run(std::move(arguments))).at(0);
  }

  const std::unique_ptr<Executable> mix_ = Load(HostMixProgram(1));
};

TEST_F(Arguments, ADonatedBufferIsUpdatedInPlace) {
  Buffer into = Upload({1});
  const void* address = into.memory().data;
  const Buffer result = RunOn(std::move(into), Upload({2}));
  EXPECT_EQ(result.memory().data, address);
  EXPECT_EQ(Download(result), Words{Mixed(1, 2)});
}

TEST_F(Arguments, ADonatedBufferThatIsSharedIsLeftAsItWas) {
  const Buffer shared = Upload({1});
  EXPECT_EQ(Download(RunOn(shared, shared)), Words{Mixed(1, 1)});
  EXPECT_EQ(Download(shared), Words{1});
}

TEST_F(Arguments, AnEmbeddersMemoryIsWrittenOnlyIfDonatable) {
  alignas(16) std::array<uint64_t, 2> words = {1, 2};
  const auto wrap = [&](int i, bool donatable) {
    return Buffer::Wrap(executor_, WordsShape(1), &words[i], nullptr, donatable);
  };
  EXPECT_EQ(Download(RunOn(wrap(0, false), wrap(1, false))), Words{Mixed(1, 2)});
  EXPECT_EQ(words[0], 1);
  RunOn(wrap(0, true), wrap(1, false));
  EXPECT_EQ(words[0], Mixed(1, 2));
}

TEST_F(Arguments, WrongOnesAreNamed) {
  const Buffer good = Upload({1});
  EXPECT_THAT(mix_->Run({good}).status(), FailsWith("found 1 arguments, but 'test' has 2"));
  EXPECT_THAT(mix_->Run({good, Upload({1, 2})}).status(),
              FailsWith("parameter 1 is given u64[2] in device memory, expected u64[1]"));
  EXPECT_THAT(mix_->Run({ValueOf(good.CopyTo(kHost)), good}).status(),
              FailsWith("parameter 0 is given u64[1] in host memory, expected u64[1] in device"));
  const Buffer foreign =
      ValueOf(Buffer::Allocate(ValueOf(Executor::Open(Platform::kHost)), WordsShape(1)));
  EXPECT_THAT(mix_->Run({good, foreign}).status(), FailsWith("parameter 1 is given another"));
}

TEST_F(Arguments, TokensAndEmptyArraysNeedNoAllocation) {
  const auto program = ProgramBuilder().Build({});
  program->argument_shapes = {Shape::Token()};
  program->result_shapes = {Shape::Token(), WordsShape(0)};
  const auto results = ValueOf(Load(program)->Run({ValueOf(Buffer::FromLiteral(executor_, {}))}));
  EXPECT_EQ(ValueOf(results.at(0).ToLiteral()), Literal());
  EXPECT_EQ(results.at(1).shape(), WordsShape(0));
}

using Options = ExecutionTest;

TEST_F(Options, TheRunFollowsTheWorkOnAnEmbeddersStream) {
  ProgramBuilder b;
  const PlacedSlice x = b.Argument(1);
  const PlacedSlice y = b.Result(1, kHost);
  const auto executable = Load(b.Build(Steps(Copy("save", x, y))));
  const auto stream = ValueOf(executor_->device().CreateStream());
  const Buffer argument = Upload({1});
  ASSERT_THAT(stream->Call([] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }),
              Succeeds());
  ASSERT_THAT(stream->Fill(argument.memory(), 0), Succeeds());
  EXPECT_EQ(Download(ValueOf(executable->Run({argument}, {.stream = stream.get()}))[0]), Words{0});
}

TEST_F(Options, ALimitSaysWhichSpaceRanOut) {
  EXPECT_THAT(
      TryRun(*Load(HostMixProgram(1)), {{1}, {2}}, {.limits = {.device_bytes = 15}}).status(),
      FailsWith("RESOURCE_EXHAUSTED: out of device memory"));
}

TEST_F(Options, CancellingEndsAnEndlessLoop) {
  std::atomic<bool> cancel = false;
  ProgramBuilder b;
  const int32_t loop = b.NewLoop();
  const auto press = [&](uint64_t*) {
    cancel = true;
    return absl::OkStatus();
  };
  const auto executable = Load(b.Build(
      Steps(std::make_unique<WhileThunk>("forever", loop, ThunkSequence(), ConstantExpr(1),
                                         Steps(Custom("press", Lane::kCompute, {}, {}, press))))));
  EXPECT_EQ(executable->Run({}, {.cancel = &cancel}).status().code(), absl::StatusCode::kCancelled);
}

TEST_F(Options, ATraceHasEachLaneInOrderAndKeepsNamesAsText) {
  ProgramBuilder b;
  const PlacedSlice x = b.Argument(1, kHost);
  const PlacedSlice y = b.Result(1);
  const auto call = std::make_shared<HostCall>(
      HostCall{HostMixProgram(1), {b.Operand(y), b.Operand(x)}, {b.Operand(y)}});
  Trace trace;
  Run(b.Build(Steps(Copy("load", x, y), Mix("\"mix\"\n\xff", y, y), Start("call", call),
                    Done("done", call))),
      {{1}}, {.profiler_ranges = true, .trace = &trace});
  std::vector<Lane> lanes;
  for (const TraceSpan& span : trace) {
    lanes.push_back(span.lane);
    EXPECT_LE(span.start_ms, span.end_ms);
  }
  ASSERT_THAT(lanes, ElementsAre(Lane::kHostToDevice, Lane::kCompute, Lane::kDeviceToHost,
                                 Lane::kHostCompute, Lane::kHostToDevice));
  EXPECT_LE(trace[0].end_ms, trace[1].start_ms);
  EXPECT_THAT(ToChromeTrace(trace), HasSubstr(R"("name":"\"mix\"\n)"));
}

TEST_F(Options, ShufflingReordersIndependentSteps) {
  std::string order;
  const auto note = [&](char letter) {
    return Custom("note", Lane::kCompute, {}, {}, [&order, letter](uint64_t*) {
      order += letter;
      return absl::OkStatus();
    });
  };
  const auto executable = Load(ProgramBuilder().Build(Steps(note('a'), note('b'), note('c'))));
  std::set<std::string> orders;
  for (uint64_t seed = 0; seed < 64; ++seed) {
    ValueOf(executable->Run({}, {.shuffle = seed}));
    orders.insert(std::exchange(order, ""));
  }
  EXPECT_EQ(orders.size(), 6);
}

TEST_F(Options, ShufflingPoisonsDeadAndUnwrittenBytes) {
  ProgramBuilder b;
  const PlacedSlice words = b.Temporary(3);
  const PlacedSlice dead = WordsAt(words, 0);
  const PlacedSlice live = WordsAt(words, 1);
  Words seen;
  const auto peek = [&](const uint64_t* all) {
    seen.assign(all, all + 3);
    return absl::OkStatus();
  };
  Run(b.Build(Steps(Zero("set", WordsAt(words, 0, 2)), Mix("last use", dead, live),
                    Custom("peek", Lane::kCompute, {Reads(live.slice)}, words.slice, peek))),
      {}, {.shuffle = 1});
  EXPECT_THAT(seen, ElementsAre(~uint64_t{0}, Mixed(0, 0), ~uint64_t{0}));
}

// Runs a step that declares a read of words 1 and 2 and a write of word 2, from word `first`.
class CheckedUses : public ExecutionTest {
 protected:
  absl::Status Check(const std::function<void(uint64_t*)>& work, int64_t first = 1,
                     bool reads_its_result = true) {
    ProgramBuilder b;
    const PlacedSlice words = b.Donated(4);
    const BufferUses uses = {Reads(WordsAt(words, 1, reads_its_result ? 2 : 1).slice),
                             Writes(WordsAt(words, 2).slice)};
    const auto executable = Load(b.Build(Steps(
        Custom("suspect", Lane::kCompute, uses, WordsAt(words, first).slice, [&](uint64_t* w) {
          work(w);
          return absl::OkStatus();
        }))));
    FERRY_ASSIGN_OR_RETURN(results_, TryRun(*executable, {Iota(4)}, {.check_uses = true}));
    return absl::OkStatus();
  }

  std::vector<Words> results_;
};

TEST_F(CheckedUses, AnHonestStepTakesEffectOnce) {
  EXPECT_THAT(Check([](uint64_t* w) { w[1] += w[0]; }), Succeeds());
  EXPECT_THAT(results_, ElementsAre(Words{0, 1, 3, 3}));
}

TEST_F(CheckedUses, StrayAccessesAreFound) {
  EXPECT_THAT(Check([](uint64_t* w) { w[2] = 0; }), FailsWith("'suspect': writes byte 16 from"));
  EXPECT_THAT(Check([](uint64_t* w) { w[0] = 0; }), FailsWith("writes byte 0 from"));
  EXPECT_THAT(Check([](uint64_t* w) { w[1] = w[-1]; }), FailsWith("does not declare as read"));
  EXPECT_THAT(Check([](uint64_t*) {}, 1, /*reads_its_result=*/false), FailsWith("unwritten"));
  EXPECT_THAT(Check([](uint64_t*) {}, 0), FailsWith("uses a0[0:8], which it does not declare"));
}

}  // namespace
}  // namespace ferry
