// The builder's operations, the simt platform's checks, and what the compiler shares and keeps.
#include "ferry/codegen/kernel_compiler.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "ferry/ir/parser.h"
#include "ferry/support/files.h"
#include "ferry/support/strings.h"
#include "test/codegen/kernel_harness.h"

namespace ferry {
namespace {

using enum Scalar;
using harness::OrDie;
using testing::ElementsAre;
using testing::HasSubstr;

Literal Counting(int64_t count) {
  Literal literal(Shape(ElementType::kS32, {count}));
  for (int64_t i = 0; i < count; ++i) literal.SetInteger(i, i);
  return literal;
}

std::vector<int64_t> Integers(const Literal& literal) {
  std::vector<int64_t> values(literal.shape().element_count());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = literal.GetInteger(i);
  return values;
}

// Runs a kernel on one array that counts up, and returns what it leaves there.
std::vector<int64_t> RunOn(KernelBuilder& b, int64_t count, LaunchDimensions dimensions,
                           absl::FunctionRef<void(Value)> body) {
  const KernelLaunch launch =
      b.Kernel("test", {{.no_alias = true}}, dimensions, [&](ValueSpan data) { body(data[0]); });
  Literal data = Counting(count);
  harness::Launch(harness::Compile(b), launch, {&data});
  return Integers(data);
}

TEST(KernelBuilderTest, LoopsCarryValuesAndSplatThem) {
  KernelBuilder b(Target::Cpu());
  const auto result = RunOn(b, 8, {}, [&](Value data) {
    const Value sum =
        b.For(1, b.Int(kI64, 8), 3, {b.Iota({kI32, 2})}, [&](Value i, ValueSpan sums) {
          return b.IfElse(
              Eq(i, 4), [&] { return Values{b.Int(kI32, 100)}; },
              [&] { return Values{sums[0] + b.Load(kI32, data, i)}; });
        })[0];
    b.Store(sum + b.Iota({kI32, 2}) * 1000, data, b.Zero(kI32));
  });
  EXPECT_THAT(result, ElementsAre(107, 1107, 2, 3, 4, 5, 6, 7));
}

TEST(KernelBuilderTest, ABlockOfABoundedLaunchStandsForSeveral) {
  Target target = harness::TargetNamed("simt32");
  target.most_launch_threads = 200;
  KernelBuilder b(target);
  const auto result = RunOn(b, 7 * 64, {7, 64}, [&](Value data) {
    const Value shared = b.SharedMemory(4 * 64);
    const Value at = b.BlockId() * 64 + b.ThreadId();
    b.Store(b.Load(kI32, data, at), shared, b.ThreadId());
    b.Barrier();
    b.Store(b.Load(kI32, shared, b.Int(kI32, 63) - b.ThreadId()), data, at);
  });
  EXPECT_EQ(b.kernels()[0].launch.dimensions.blocks, 3);
  for (int64_t i = 0; i < 7 * 64; ++i) ASSERT_EQ(result[i], i ^ 63);
}

class SimtTest : public testing::TestWithParam<const char*> {
 protected:
  KernelBuilder b_{harness::TargetNamed(GetParam())};
  const int64_t warp_ = b_.target().warp_size;
};

TEST_P(SimtTest, SumsThroughShufflesSharedMemoryAndAtomics) {
  const auto result = RunOn(b_, 5 * 128, {5, 128}, [&](Value data) {
    const Value thread = b_.ThreadId();
    const Value partial = b_.SharedMemory(16);
    Value sum = b_.BlockId() * 128 + thread;
    for (int64_t mask = 1; mask < warp_; mask *= 2) sum = sum + b_.ShuffleXor(sum, mask);
    b_.If(Eq(thread % warp_, 7), [&] { b_.Store(sum, partial, thread / warp_); });
    b_.Barrier();
    b_.If(thread < 128 / warp_,
          [&] { b_.Atomic(AtomicOp::kAdd, data, b_.Zero(kI32), b_.Load(kI32, partial, thread)); });
  });
  EXPECT_EQ(result[0], 639 * 640 / 2);
}

TEST_P(SimtTest, ShufflesAnyType) {
  const auto result = RunOn(b_, 64, {1, 64}, [&](Value data) {
    const Value thread = b_.ThreadId();
    const Value wide = b_.ShuffleXor(UnsignedCast(thread, kI64) << 40, warp_ / 2);
    const Value narrow = b_.ShuffleXor(UnsignedCast(thread, kI8) + b_.Iota({kI8, 3}), 1);
    b_.Store(UnsignedCast(wide >> 40, kI32) * 100 + UnsignedCast(Extract(narrow, 2), kI32), data,
             thread);
  });
  EXPECT_EQ(result[40], (warp_ == 32 ? 56 : 8) * 100 + 41 + 2);
}

TEST_P(SimtTest, SeesWhatAnotherThreadWroteBeforeABarrier) {
  const auto result = RunOn(b_, 3, {1, 2}, [&](Value data) {
    const Value before = b_.Load(kI32, data, b_.Int(kI32, 2));
    b_.Barrier();
    b_.If(Eq(b_.ThreadId(), 1), [&] { b_.Store(before * 5, data, b_.Int(kI32, 2)); });
    b_.Barrier();
    b_.Store(b_.Load(kI32, data, b_.Int(kI32, 2)), data, b_.ThreadId());
  });
  EXPECT_THAT(result, ElementsAre(10, 10, 10));
}

TEST_P(SimtTest, CatchesWhatWouldFaultOrHangAGpu) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto misaligned = [&](Value data) {
    b_.Store(b_.Zero({kI32, 4}), data, b_.ThreadId(), 16);
  };
  EXPECT_DEATH(RunOn(b_, 8, {1, 2}, misaligned), "kernel_access_is_aligned");
  const auto divergent = [&](Value) { b_.If(b_.ThreadId() < 3, [&] { b_.Barrier(); }); };
  EXPECT_DEATH(RunOn(b_, 8, {1, 64}, divergent), "threads_wait_together");
}

INSTANTIATE_TEST_SUITE_P(, SimtTest, testing::Values("simt32", "simt64"),
                         [](const auto& info) { return info.param; });

class KernelCompilerTest : public testing::Test {
 protected:
  ~KernelCompilerTest() override { std::filesystem::remove_all(folder_); }

  const Instruction& Step(std::string_view name) const {
    const Instructions steps = module_->entry()->instructions();
    return **std::ranges::find(steps, name, &Instruction::name);
  }

  // Whether the step's kernel came from the cache. Its result is checked either way.
  bool CompileAndRun(std::string_view step, int64_t last_element) {
    KernelCompiler compiler(Target::Cpu(), folder_);
    const KernelPlan plan = OrDie(compiler.Add(Step(step), {}));
    Literal x = Counting(8);
    Literal result(x.shape());
    harness::Launch(OrDie(compiler.Compile()), plan.launches[0], {&x, &x, &result});
    EXPECT_EQ(result.GetInteger(7), last_element);
    return compiler.cache_hit();
  }

  std::string folder_ = Cat(testing::TempDir(), "ferry cache ", getpid());
  std::unique_ptr<Module> module_ = OrDie(ParseModule({"test.hlo", R"(HloModule m
    ENTRY e {
      x = s32[8] parameter(0)
      sum = s32[8] add(x, x)
      again = s32[8] add(sum, x)
      square = s32[8] multiply(x, x)
      y = bf16[4096,4096] parameter(1)
      packed = bf16[4096,4096] multiply(y, y)
      ROOT hyperbolic = bf16[4096,4096] tanh(y)
    })"}));
};

TEST_F(KernelCompilerTest, EqualStepsShareAKernelUnlessTheirBuffersDiffer) {
  KernelCompiler compiler(Target::Cpu());
  const auto kernel = [&](std::string_view step, absl::Span<const SharedBuffer> shared) {
    return OrDie(compiler.Add(Step(step), shared)).launches[0].kernel;
  };
  EXPECT_EQ(kernel("sum", {}), kernel("again", {}));
  EXPECT_NE(kernel("sum", {}), kernel("square", {}));
  EXPECT_NE(kernel("sum", {}), kernel("again", {{0, 0}}));
}

TEST_F(KernelCompilerTest, PtxHasWideAccessesAndPackedArithmetic) {
  KernelCompiler compiler(harness::TargetNamed("sm_90a"));
  OrDie(compiler.Add(Step("packed"), {}));
  OrDie(compiler.Add(Step("hyperbolic"), {}));
  const std::string ptx = OrDie(compiler.EmitBinary());
  for (const char* expected : {".target sm_90a", ".maxntid", "ld.global.nc.v4.b32",
                               "st.global.v4.b32", "mul.rn.bf16x2", "tanh.approx.f32"}) {
    EXPECT_THAT(ptx, HasSubstr(expected));
  }
}

TEST_F(KernelCompilerTest, CacheRecallsOnlyTheSameKernels) {
  EXPECT_FALSE(CompileAndRun("sum", 14));
  EXPECT_TRUE(CompileAndRun("again", 14));
  EXPECT_FALSE(CompileAndRun("square", 49));
}

TEST_F(KernelCompilerTest, CacheRecompilesDamagedAndForeignEntries) {
  CompileAndRun("sum", 14);
  const std::string path = std::filesystem::directory_iterator(folder_)->path();
  std::string flipped = OrDie(ReadFile(path));
  const std::string truncated = flipped.substr(0, flipped.size() / 2);
  flipped[flipped.size() / 2] ^= 1;
  std::filesystem::remove(path);
  CompileAndRun("square", 49);
  const std::string foreign = OrDie(ReadFile(std::filesystem::directory_iterator(folder_)->path()));

  for (const std::string& contents : {flipped, truncated, foreign, std::string()}) {
    ASSERT_TRUE(WriteFile(path, contents).ok());
    EXPECT_FALSE(CompileAndRun("sum", 14));
    EXPECT_TRUE(CompileAndRun("sum", 14));
  }
}

TEST_F(KernelCompilerTest, CacheFolderThatCannotBeMadeIsNoFailure) {
  ASSERT_TRUE(WriteFile(folder_, "a file").ok());
  KernelCompiler compiler(Target::Cpu(), folder_);
  OrDie(compiler.Add(Step("sum"), {}));
  EXPECT_TRUE(compiler.Compile().ok());
  EXPECT_THAT(std::string(compiler.cache_status().message()), HasSubstr(folder_));
}

}  // namespace
}  // namespace ferry
