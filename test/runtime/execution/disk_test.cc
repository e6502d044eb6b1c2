// Arrays in files, and runs that use them, with faults from the disk and from the device.
#include <libaio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <random>

#include "ferry/runtime/checks/verifier.h"
#include "ferry/runtime/disk/disk_store.h"
#include "ferry/runtime/disk/disk_transfer.h"
#include "ferry/runtime/program/steps/disk_thunk.h"
#include "ferry/support/files.h"
#include "ferry/support/math.h"
#include "ferry/support/strings.h"
#include "test/runtime/execution/faulty_device.h"
#include "test/runtime/execution/test_programs.h"

namespace {

// After this many more requests, one completes with `faulty_result`. Negative for never.
std::atomic<int64_t> requests_before_fault = -1;
std::atomic<int64_t> faulty_result = 0;

}  // namespace

// In place of libaio's, so that any request can be given another result.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int io_getevents(io_context_t ctx, long min_nr, long nr, io_event* events,
                            timespec* timeout) {
  const auto count = static_cast<int>(syscall(SYS_io_getevents, ctx, min_nr, nr, events, timeout));
  if (count > 0 && requests_before_fault-- == 0) events->res = faulty_result;
  return count < 0 ? -errno : count;
}

namespace ferry {
namespace {

using Bytes = std::vector<std::byte>;
using Kind = DiskThunk::Kind;
constexpr MemorySpace kDisk = MemorySpace::kDisk;

std::shared_ptr<DiskStore> Store() { return ValueOf(DiskStore::In(testing::TempDir())); }

Bytes RandomBytes(int64_t count, std::mt19937_64& random) {
  Bytes bytes(count);
  for (std::byte& it : bytes) it = static_cast<std::byte>(random());
  return bytes;
}

Bytes Contents(const DiskArray& array) {
  Bytes bytes(array.size());
  EXPECT_THAT(Transfer(array, {DiskRegion::Range(0, array.size()), bytes.data()}), Succeeds());
  return bytes;
}

TEST(Disk, AnyBoxAtAnyAlignmentAgreesWithMemory) {
  constexpr int64_t kSize = 3 * kMiB + 77;
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): for repeatable runs.
  const std::shared_ptr<DiskStore> store = Store();
  // Gaps between these put the array in several pieces.
  std::vector<DiskArrayPtr> others(8);
  for (DiskArrayPtr& it : others) it = ValueOf(store->Allocate(100'000));
  for (size_t i = 0; i < others.size(); i += 2) others[i].reset();
  const DiskArrayPtr array = ValueOf(store->Allocate(kSize));
  ASSERT_LT(array->PlaceOf(0).size, kSize);
  Bytes model = RandomBytes(kSize, random);
  ASSERT_THAT(
      Transfer(*array,
               {.region = DiskRegion::Range(0, kSize), .memory = model.data(), .writes = true}),
      Succeeds());

  const Bytes source = RandomBytes(kSize + 2 * kDiskBlock, random);
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  for (int round = 0; round < 150; ++round) {
    const int64_t run = 1 + below(int64_t{4} << below(19));
    const int64_t stride = run + below(2 << below(15));
    const int64_t rows = 1 + below(std::min<int64_t>(kSize / 2 / stride, 300));
    const int64_t plane = rows * stride + below(5000) * below(2);
    const int64_t planes = 2 * plane <= kSize ? 1 + below(2) : 1;
    const int64_t offset =
        RoundDown(below(kSize - planes * plane + 1), below(2) == 0 ? 1 : kDiskBlock);
    const int64_t first = below(planes * rows * run) * below(2);
    const DiskRegion region = {offset,
                               {planes, rows, run},
                               {plane, stride},
                               first,
                               1 + below(planes * rows * run - first)};
    Bytes memory = source;
    // Half of them aligned as the file is.
    const auto address = static_cast<int64_t>(reinterpret_cast<uintptr_t>(memory.data()));
    std::byte* at = memory.data() + (RoundUp(address, kDiskBlock) - address) +
                    (below(2) == 0 ? region.begin() % kDiskBlock : below(kDiskBlock));
    const bool writes = round % 2 == 0;
    ASSERT_THAT(Transfer(*array, {.region = region, .memory = at, .writes = writes}), Succeeds());
    Bytes expected = source;
    for (int64_t i = 0; i < region.bytes; ++i) {
      const int64_t n = first + i;
      std::byte& stored =
          model[offset + n / run / rows * plane + n / run % rows * stride + n % run];
      std::byte& kept = expected[at - memory.data() + i];
      (writes ? stored : kept) = writes ? kept : stored;
    }
    ASSERT_EQ(std::memcmp(memory.data(), expected.data(), memory.size()), 0) << round;
    ASSERT_EQ(std::memcmp(Contents(*array).data(), model.data(), kSize), 0) << round;
  }
}

// Files may be no larger than this while it lives.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    FERRY_CHECK(getrlimit(RLIMIT_FSIZE, &before_) == 0);
    const rlimit limit = {bytes, before_.rlim_max};
    FERRY_CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0);
  }
  ~FileSizeLimit() { FERRY_CHECK(setrlimit(RLIMIT_FSIZE, &before_) == 0); }

 private:
  rlimit before_ = {};
};

TEST(Disk, FreedRoomIsUsedAgainWhateverItsGaps) {
  const std::shared_ptr<DiskStore> store = Store();
  std::vector<DiskArrayPtr> small(16);
  for (DiskArrayPtr& it : small) it = ValueOf(store->Allocate(1));
  for (size_t i = 0; i < small.size(); i += 2) small[i].reset();
  absl::Status fits, too_large;
  {
    const FileSizeLimit limit(16 * kDiskBlock);
    fits = store->Allocate(8 * kDiskBlock).status();
    too_large = store->Allocate(8 * kDiskBlock + 1).status();
  }
  EXPECT_THAT(fits, Succeeds());
  EXPECT_THAT(too_large,
              FailsWith("RESOURCE_EXHAUSTED: cannot reserve 4.00 KiB more for the spill file in"));
  EXPECT_THAT(store->Allocate(int64_t{1} << 60).status(), FailsWith("No space left on device"));
}

TEST(Disk, TheUsersFileIsNeverWrittenAndItsChangesAreNoticed) {
  const std::string path = Cat(testing::TempDir(), "ferry-weights-", getpid());
  ASSERT_THAT(WriteFile(path, "headweights"), Succeeds());
  const std::shared_ptr<DiskFile> file = ValueOf(DiskFile::Open(path));
  EXPECT_THAT(DiskArray::InFile(file, 4, 8).status(), FailsWith("has fewer than 8 bytes"));
  const DiskArrayPtr array = DiskArray::Join(
      {ValueOf(DiskArray::InFile(file, 4, 7)), ValueOf(DiskArray::InFile(file, 0, 4))});
  Bytes bytes = Contents(*array);
  EXPECT_EQ(std::string(reinterpret_cast<char*>(bytes.data()), bytes.size()), "weightshead");
  DiskTransfer transfer = {
      .region = DiskRegion::Range(0, 11), .memory = bytes.data(), .writes = true};
  EXPECT_THAT(Transfer(*array, transfer), FailsWith("may not be written"));
  transfer.writes = false;
  ASSERT_EQ(truncate(path.c_str(), 6), 0);
  EXPECT_THAT(Transfer(*array, transfer),
              FailsWith(Cat("cannot read '", path, "': it ends before byte 11")));
  ASSERT_EQ(truncate(path.c_str(), 20), 0);
  EXPECT_THAT(Transfer(*array, transfer), FailsWith("has changed since it was opened"));
  ASSERT_EQ(unlink(path.c_str()), 0);
}

ThunkPtr DiskWord(Kind kind, PlacedSlice array, ScalarExprPtr index, PlacedSlice word) {
  const ArrayBox box = {.array_dims = {array.slice.size / kWord},
                        .sizes = {1},
                        .starts = {std::move(index)},
                        .element_bytes = kWord};
  return std::make_unique<DiskThunk>(kind == Kind::kRead ? "read" : "write", kind, array.slice, box,
                                     0, word.slice);
}

class DiskRun : public ExecutionTest {
 protected:
  static constexpr int64_t kLayers = 3;

  // Mixes each word of the second argument into that of the first, by way of a temporary.
  static std::shared_ptr<const Program> MakeProgram() {
    ProgramBuilder b;
    const PlacedSlice state = b.Donated(kLayers, kDisk);
    const PlacedSlice weights = b.Argument(kLayers, kDisk);
    const PlacedSlice parked = b.Temporary(1, kDisk);
    const PlacedSlice slots = b.Temporary(4, kHost);
    const PlacedSlice x = b.Temporary(1), w = b.Temporary(1);
    const int32_t loop = b.NewLoop();
    const ScalarExprPtr i = IterationExpr(loop);
    std::shared_ptr<Program> program = b.Build(
        Steps(Repeat(loop, kLayers,
                     Steps(DiskWord(Kind::kRead, weights, i, WordsAt(slots, 0)),
                           DiskWord(Kind::kWrite, parked, ConstantExpr(0), WordsAt(slots, 0)),
                           DiskWord(Kind::kRead, state, i, WordsAt(slots, 1)),
                           DiskWord(Kind::kRead, parked, ConstantExpr(0), WordsAt(slots, 2)),
                           Copy("load", WordsAt(slots, 1), x), Copy("load", WordsAt(slots, 2), w),
                           Mix("mix", w, x), Copy("store", x, WordsAt(slots, 3)),
                           DiskWord(Kind::kWrite, state, i, WordsAt(slots, 3))))));
    program->spill_directory = testing::TempDir();
    return program;
  }

  std::vector<Buffer> Arguments(const Executable& executable) {
    std::vector<Buffer> arguments = {Upload({1, 2, 3}, kHost), Upload({4, 5, 6})};
    EXPECT_THAT(executable.MoveToHomes(arguments), Succeeds());
    return arguments;
  }

  static void ExpectRight(const std::vector<Buffer>& results) {
    EXPECT_TRUE(results[0].shape().on_disk());
    EXPECT_EQ(Download(results[0]), Words({Mixed(1, 4), Mixed(2, 5), Mixed(3, 6)}));
  }
};

TEST_F(DiskRun, GivesTheSameInAnyOrderAndCountsItsBytes) {
  const auto executable = Load(MakeProgram());
  for (uint64_t seed = 0; seed < 20; ++seed) {
    ExpectRight(ValueOf(executable->Run(Arguments(*executable),
                                        {.shuffle = seed > 0 ? std::optional(seed) : std::nullopt,
                                         .check_uses = seed == 1,
                                         .statistics = &statistics_})));
    EXPECT_EQ(statistics_.disk_peak_bytes, 7 * kWord);
    EXPECT_EQ(statistics_.disk_read_bytes, 9 * kWord);
    EXPECT_EQ(statistics_.disk_write_bytes, 6 * kWord);
  }
}

TEST_F(DiskRun, ASharedArgumentIsNotUpdatedInPlace) {
  const auto executable = Load(MakeProgram());
  const std::vector<Buffer> kept = Arguments(*executable);
  ExpectRight(ValueOf(executable->RunAsync(kept)).results);
  EXPECT_EQ(Download(kept[0]), Words({1, 2, 3}));
}

// A GPU's streams take transfers as callbacks, which cannot fail.
TEST_F(DiskRun, EachRequestCanFailAndTheNextRunSucceeds) {
  for (const Platform platform : {Platform::kHost, Platform::kCuda}) {
    executor_ = ValueOf(Executor::Create(std::make_shared<FaultyDevice>(platform)));
    const auto executable = Load(MakeProgram());
    int64_t count = 0;
    for (;; ++count) {
      std::vector<Buffer> arguments = Arguments(*executable);
      faulty_result = count % 2 == 0 ? -EIO : -ENOSPC;
      requests_before_fault = count;
      const auto results = executable->Run(std::move(arguments));
      if (requests_before_fault.exchange(-1) >= 0) break;
      EXPECT_THAT(results.status().ToString(),
                  testing::ContainsRegex("step '(read|write)': cannot (read|write) the spill file "
                                         "in '/.*': (Input|No space)"));
      ExpectRight(ValueOf(executable->Run(Arguments(*executable))));
    }
    EXPECT_EQ(count, 5 * kLayers);
  }
}

TEST_F(DiskRun, ARequestThatIsCutShortIsFinished) {
  const auto executable = Load(MakeProgram());
  for (int64_t count = 0; count < 5; ++count) {
    std::vector<Buffer> arguments = Arguments(*executable);
    faulty_result = 0;
    requests_before_fault = count;
    ExpectRight(ValueOf(executable->Run(std::move(arguments))));
    EXPECT_LT(requests_before_fault, 0);
  }
}

TEST_F(DiskRun, EachOperationOfTheDeviceCanFail) {
  const auto device = std::make_shared<FaultyDevice>();
  executor_ = ValueOf(Executor::Create(device));
  const auto executable = Load(MakeProgram());
  for (const bool late : {false, true}) {
    int64_t count = 0;
    for (;; ++count) {
      std::vector<Buffer> arguments = Arguments(*executable);
      device->FailAfter(count, late);
      const absl::Status status = executable->Run(std::move(arguments)).status();
      if (!device->Disarm()) break;
      EXPECT_THAT(status, FailsWith("injected fault"));
      EXPECT_EQ(device->unfinished_work(), 0) << status;
      ExpectRight(ValueOf(executable->Run(Arguments(*executable))));
    }
    EXPECT_GT(count, 20);
  }
  EXPECT_EQ(device->frees_during_work(), 0);
}

TEST_F(DiskRun, AFullDiskIsFoundBeforeAnArgumentIsTaken) {
  const auto executable = Load(MakeProgram());
  std::vector<Buffer> arguments;
  arguments.reserve(2);
  for (int64_t leaf = 0; leaf < 2; ++leaf)
    arguments.push_back(ValueOf(executable->AllocateArgument(leaf)));
  absl::Status status;
  {
    const FileSizeLimit limit(2 * kDiskBlock);
    status = executable->MoveToHomes(arguments);
  }
  EXPECT_THAT(status, FailsWith("cannot reserve"));
  EXPECT_THAT(executable->MoveToHomes(arguments), Succeeds());
}

TEST_F(DiskRun, TheVerifierKeepsOtherStepsOffTheDisk) {
  const auto verify = [](auto make_step) {
    ProgramBuilder b;
    const PlacedSlice weights = b.Argument(1, kDisk), parked = b.Temporary(1, kDisk);
    const PlacedSlice slot = b.Donated(1, kHost), word = b.Donated(1);
    return VerifyProgram(*b.Build(Steps(make_step(weights, parked, slot, word))));
  };
  const auto zero = ConstantExpr(0);
  EXPECT_THAT(verify([&](auto weights, auto, auto slot, auto) {
                return DiskWord(Kind::kRead, weights, zero, slot);
              }),
              Succeeds());
  EXPECT_THAT(
      verify([&](auto weights, auto, auto slot, auto) { return Copy("copy", weights, slot); }),
      FailsWith("is on the disk"));
  EXPECT_THAT(verify([&](auto weights, auto, auto, auto word) {
                return DiskWord(Kind::kRead, weights, zero, word);
              }),
              FailsWith("expected host memory"));
  EXPECT_THAT(verify([&](auto weights, auto, auto slot, auto) {
                return DiskWord(Kind::kWrite, weights, zero, slot);
              }),
              FailsWith("not donated"));
  EXPECT_THAT(verify([&](auto, auto parked, auto slot, auto) {
                return DiskWord(Kind::kRead, parked, zero, slot);
              }),
              FailsWith("written"));
  EXPECT_THAT(verify([&](auto weights, auto, auto slot, auto) {
                return DiskWord(Kind::kRead, weights, LoadExpr(weights.slice, ElementType::kS64),
                                slot);
              }),
              FailsWith("is on the disk"));
}

}  // namespace
}  // namespace ferry
