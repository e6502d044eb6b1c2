// The probe, on the host platform, with libraries that go wrong on purpose.
#include "ferry/api/machine/dnn_probe.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <functional>
#include <vector>

#include "ferry/api/machine/dnn_checks.h"
#include "ferry/ir/parser.h"
#include "ferry/ir/printer.h"
#include "ferry/passes/library/rewrite_convolutions.h"

namespace ferry {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// The CPU's own arithmetic, on a description that it may first misread.
struct FakeLibrary final : AttentionLibrary, ConvolutionLibrary {
  static absl::StatusOr<std::unique_ptr<FakeLibrary>> Create(Device& /*device*/) {
    return std::make_unique<FakeLibrary>();
  }

  absl::Status Prepare(const AttentionDescriptor& /*call*/) override { return preparation; }
  absl::Status Prepare(const ConvolutionDescriptor& /*call*/) override { return preparation; }

  absl::Status Attend(Stream& stream, const AttentionDescriptor& call,
                      const AttentionBuffers& buffers) override {
    ++runs;
    AttentionDescriptor read = call;
    if (misread_attention) misread_attention(read);
    std::vector<std::byte> scratch(AttentionScratchBytes(read, Platform::kHost));
    return stream.RunOnCpu([read, buffers = buffers, scratch]() mutable {
      buffers.scratch = {scratch.data(), std::ssize(scratch)};
      return AttendOnCpu(read, buffers);
    });
  }

  absl::Status Convolve(Stream& stream, const ConvolutionDescriptor& call,
                        const ConvolutionBuffers& buffers) override {
    ++runs;
    ConvolutionDescriptor read = call;
    if (misread_convolution) misread_convolution(read);
    return ConvolutionLibrary::Of(stream.device()).value()->Convolve(stream, read, buffers);
  }

  absl::Status preparation;
  std::function<void(AttentionDescriptor&)> misread_attention;
  std::function<void(ConvolutionDescriptor&)> misread_convolution;
  int runs = 0;
};

template <typename Library>
absl::StatusOr<Library*> Fake(Device& device) {
  return device.State<FakeLibrary>();
}

ConvolutionDescriptor Convolution(ConvolutionKind kind, int64_t side) {
  const ConvolutionAxis axis = {side, side / 2, 3, 2, 1, 1};
  return {kind, ElementType::kBF16, ElementType::kBF16, 32, 1, 64, 128, {{{}, axis, axis}}};
}

// Causal from the bottom right, with a window.
AttentionDescriptor Attention(bool is_gradient, int64_t queries) {
  const int64_t keys = queries + 1024;
  const HeadStrides query = {queries * 32 * 16, 16, 32 * 16};
  const HeadStrides key = {keys * 8 * 16, keys * 16, 16};
  return {ElementType::kBF16,
          is_gradient,
          1,
          32,
          8,
          queries,
          keys,
          16,
          16,
          query,
          key,
          key,
          query,
          0.25,
          {512, 1024},
          -INFINITY};
}

class DnnProbeTest : public ::testing::Test {
 protected:
  std::unique_ptr<LibraryProbe> Probe() {
    return MakeDnnProbe(*device_, {Fake<AttentionLibrary>, Fake<ConvolutionLibrary>});
  }

  // Expects a new probe to refuse `call`, to warn once and to keep to its answer.
  template <typename Descriptor>
  void ExpectCaught(const Descriptor& call) {
    const std::unique_ptr<LibraryProbe> probe = Probe();
    const absl::Status verdict = probe->Accepts(call);
    EXPECT_THAT(std::string(verdict.message()), HasSubstr("is not the CPU's"));
    EXPECT_EQ(probe->Accepts(call), verdict);
    EXPECT_THAT(device_->TakeWarnings(), ElementsAre(HasSubstr("failed a small test")));
  }

  std::unique_ptr<Device> device_ = OpenDevice(Platform::kHost).value();
  FakeLibrary& library_ = *device_->State<FakeLibrary>().value();
};

constexpr std::array kKinds = {ConvolutionKind::kForward, ConvolutionKind::kInputGradient,
                               ConvolutionKind::kKernelGradient};

TEST_F(DnnProbeTest, TestsARightLibraryOnceForEachKind) {
  const std::unique_ptr<LibraryProbe> probe = Probe();
  for (const int64_t size : {4096, 8192}) {
    for (const ConvolutionKind kind : kKinds) {
      EXPECT_EQ(probe->Accepts(Convolution(kind, size)), absl::OkStatus());
    }
    for (const bool is_gradient : {false, true}) {
      EXPECT_EQ(probe->Accepts(Attention(is_gradient, size)), absl::OkStatus());
    }
  }
  EXPECT_EQ(library_.runs, 5);
  EXPECT_THAT(device_->TakeWarnings(), IsEmpty());
}

TEST_F(DnnProbeTest, CatchesWrongConvolutions) {
  for (const auto misread : {+[](ConvolutionDescriptor& it) { it.axes[2].padding = 0; },
                             +[](ConvolutionDescriptor& it) { it.kernel_outputs_last = true; },
                             +[](ConvolutionDescriptor& it) { it.images = 1; }}) {
    library_.misread_convolution = misread;
    for (const ConvolutionKind kind : kKinds) ExpectCaught(Convolution(kind, 4096));
  }
}

TEST_F(DnnProbeTest, CatchesWrongAttention) {
  for (const auto misread : {+[](AttentionDescriptor& it) { ++*it.band.lowest; },
                             +[](AttentionDescriptor& it) { ++*it.band.highest; },
                             +[](AttentionDescriptor& it) { it.key_heads = 1; },
                             +[](AttentionDescriptor& it) { it.scale *= 1.1; }}) {
    library_.misread_attention = misread;
    for (const bool is_gradient : {false, true}) ExpectCaught(Attention(is_gradient, 4096));
  }
}

TEST_F(DnnProbeTest, CatchesAMisplacedBias) {
  AttentionDescriptor call = Attention(false, 4096);
  call.bias = ScoreStrides{0, call.keys, 0, 1};
  call.bias_type = ElementType::kBF16;
  EXPECT_EQ(Probe()->Accepts(call), absl::OkStatus());
  library_.misread_attention = [](AttentionDescriptor& it) { it.bias->head = 0; };
  ExpectCaught(call);
}

TEST_F(DnnProbeTest, PassesOnARefusalWithNoTestAndNoWarning) {
  library_.preparation = absl::UnimplementedError("too wide");
  EXPECT_EQ(Probe()->Accepts(Attention(false, 4096)), library_.preparation);
  EXPECT_EQ(library_.runs, 0);
  EXPECT_THAT(device_->TakeWarnings(), IsEmpty());
}

TEST_F(DnnProbeTest, SaysOnceThatALibraryDoesNotLoad) {
  const auto probe = MakeDnnProbe(*device_, {.convolution = [](Device&) {
    return absl::StatusOr<ConvolutionLibrary*>(absl::NotFoundError("no such file"));
  }});
  for (const ConvolutionKind kind : kKinds)
    EXPECT_FALSE(probe->Accepts(Convolution(kind, 64)).ok());
  EXPECT_THAT(device_->TakeWarnings(), ElementsAre(HasSubstr("no such file")));
}

TEST_F(DnnProbeTest, TheCompilerTurnsToPatchesIfTheLibraryIsWrong) {
  const auto rewritten = [&] {
    const auto module = ParseModule({"test.hlo", R"(
      HloModule m
      ENTRY main {
        x = f32[2,50,8] parameter(0)
        w = f32[3,8,8] parameter(1)
        ROOT y = f32[2,50,8] convolution(x, w), window={size=3 pad=1_1}, dim_labels=b0f_0io->b0f
      })"})
                            .value();
    EXPECT_TRUE(RewriteConvolutions(*module, {.target = Target::FromName("sm_90a").value(),
                                              .library_probe = Probe()})
                    .value());
    return Print(*module);
  };
  EXPECT_THAT(rewritten(), HasSubstr("ferry_library_convolution"));
  library_.misread_convolution = [](ConvolutionDescriptor& it) { it.axes[2].padding = 2; };
  EXPECT_THAT(rewritten(), AllOf(HasSubstr(" gather("), Not(HasSubstr(" convolution("))));
}

TEST(SmallInstanceTest, KeepsABandAtItsCorner) {
  const AttentionDescriptor small = SmallInstance(Attention(false, 1));
  EXPECT_EQ(small.queries, 1);
  EXPECT_LE(small.keys, 256);
  EXPECT_EQ(small.KeysSeenBy(0, 0).end, small.keys);
  EXPECT_GT(small.KeysSeenBy(0, 0).begin, 0);
}

}  // namespace
}  // namespace ferry
