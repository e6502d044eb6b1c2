// Saved executables: what comes back, and what is refused.
#include "ferry/api/saving.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "ferry/api/ferry.h"

namespace ferry {
namespace {

using ::testing::HasSubstr;

class SavingTest : public ::testing::Test {
 protected:
  std::string Refusal(std::string_view bytes) {
    return std::string(LoadExecutable(executor_, bytes).status().message());
  }

  std::shared_ptr<Executor> executor_ = OpenExecutor(Platform::kHost).value();
  std::unique_ptr<Executable> executable_ = Compile(executor_, {"test.hlo", R"(
    ENTRY main {
      x = s32[] parameter(0)
      ROOT square = s32[] multiply(x, x)
    })"})
                                                .value();
  std::string bytes_ = SaveProgram(executable_->program(), {{"mine", "kept"}}).value();
};

TEST_F(SavingTest, ALoadedProgramRunsAndIsSavedAlike) {
  executable_.reset();
  const std::unique_ptr<Executable> loaded = LoadExecutable(executor_, bytes_).value();
  int32_t value = 9;
  const Buffer x = Buffer::FromBytes(executor_, Shape::Scalar(ElementType::kS32), &value).value();
  ASSERT_EQ(loaded->Run({x}).value()[0].ToBytes(&value), absl::OkStatus());
  EXPECT_EQ(value, 81);
  const ProgramNotes notes = ReadProgram(bytes_).value().notes;
  EXPECT_EQ(notes.at("mine"), "kept");
  EXPECT_EQ(SaveProgram(loaded->program(), notes).value(), bytes_);
}

TEST_F(SavingTest, EveryChangedByteAndEveryTruncationIsRefused) {
  for (size_t at = 0; at < bytes_.size(); ++at) {
    std::string changed = bytes_;
    changed[at] ^= 0x20;
    EXPECT_FALSE(ReadProgram(changed).ok()) << at;
    EXPECT_FALSE(ReadProgram(bytes_.substr(0, at)).ok()) << at;
  }
}

TEST_F(SavingTest, ARefusalNamesItsCause) {
  EXPECT_THAT(Refusal("HloModule m"), HasSubstr("not an executable that Ferry has saved"));
  EXPECT_THAT(Refusal(bytes_ + "\n"), HasSubstr("bytes after its header, expected"));
  EXPECT_THAT(Refusal(std::string(bytes_).erase(6, 1)), HasSubstr("as if it were text"));
  EXPECT_THAT(Refusal(std::string(bytes_).replace(8, 1, "\x63")), HasSubstr("format version 99"));
  EXPECT_THAT(
      Refusal(
          SaveProgram(executable_->program(), {{"cpu", DescribeThisCpu() + ",+magic"}}).value()),
      HasSubstr("this one lacks +magic,"));
  executor_ = OpenExecutor(Platform::kSimt).value();
  EXPECT_THAT(Refusal(bytes_), HasSubstr("is for the target host, but the device"));
}

TEST_F(SavingTest, AnEmbeddersThunkCannotBeSaved) {
  struct Mine final : Thunk {
    using Thunk::Thunk;
    BufferUses Uses() const override { return {}; }
    std::string Describe() const override { return "my own"; }
    absl::Status Enqueue(const ThunkContext& /*context*/) const override { return {}; }
  };
  Program program;
  program.thunks.push_back(std::make_unique<Mine>("odd"));
  EXPECT_THAT(SaveProgram(program).status().ToString(), HasSubstr("the step 'odd' (my own)"));
}

}  // namespace
}  // namespace ferry
