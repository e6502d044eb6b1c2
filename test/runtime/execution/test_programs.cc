#include "test/runtime/execution/test_programs.h"

#include <cstring>

namespace ferry {
namespace {

void MixKernel(void* const* arguments, int64_t begin, int64_t end) {
  const auto words = [&](int i) { return *static_cast<uint64_t**>(arguments[i]); };
  for (int64_t i = begin; i < end; ++i) words(2)[i] = Mixed(words(1)[i], words(0)[i]);
}

class CustomThunk final : public Thunk {
 public:
  CustomThunk(std::string name, Lane lane, BufferUses uses, Slice touched,
              std::function<absl::Status(uint64_t*)> work)
      : Thunk(std::move(name)),
        lane_(lane),
        uses_(std::move(uses)),
        touched_(touched),
        work_(std::move(work)) {}

  Lane lane() const override { return lane_; }
  BufferUses Uses() const override { return uses_; }
  std::string Describe() const override { return "custom"; }

  absl::Status Enqueue(const ThunkContext& context) const override {
    if (!work_) return absl::OkStatus();
    auto* words = static_cast<uint64_t*>(context[touched_].data);
    return context.stream.RunOnCpu([this, words] { return work_(words); });
  }

 private:
  Lane lane_;
  BufferUses uses_;
  Slice touched_;
  std::function<absl::Status(uint64_t*)> work_;
};

}  // namespace

Shape WordsShape(int64_t count, MemorySpace space) {
  return Shape(ElementType::kU64, {count}).WithSpace(space);
}

PlacedSlice WordsAt(PlacedSlice array, int64_t index, int64_t count) {
  return {array.slice.Part(index * kWord, count * kWord), array.space};
}

PlacedSlice Ring(PlacedSlice array, int32_t loop) {
  PlacedSlice first = WordsAt(array, 0);
  first.slice.rotation = {loop, static_cast<int32_t>(array.slice.size / kWord), kWord};
  return first;
}

ThunkPtr Mix(std::string name, PlacedSlice from, PlacedSlice into) {
  return std::make_unique<KernelThunk>(
      std::move(name), std::vector<KernelLaunch>{{"mix", {.blocks = into.slice.size / kWord}}},
      BufferUses{Reads(from.slice), Reads(into.slice), Writes(into.slice)});
}

ThunkPtr Copy(std::string name, PlacedSlice from, PlacedSlice to) {
  return std::make_unique<CopyThunk>(std::move(name), from, to);
}

ThunkPtr Zero(std::string name, PlacedSlice target) {
  return std::make_unique<FillThunk>(std::move(name), target, 0);
}

ThunkPtr LoadWord(std::string name, PlacedSlice array, ScalarExprPtr index, PlacedSlice word) {
  const ArrayBox box = {.array_dims = {array.slice.size / kWord},
                        .sizes = {1},
                        .starts = {std::move(index)},
                        .element_bytes = kWord};
  return std::make_unique<SliceCopyThunk>(std::move(name), SliceCopyThunk::Kind::kExtract, array,
                                          word, box);
}

ThunkPtr Repeat(int32_t loop, int64_t trip_count, ThunkSequence body) {
  return std::make_unique<WhileThunk>("repeat", loop, trip_count, std::move(body));
}

ThunkPtr Start(std::string name, std::shared_ptr<const HostCall> call) {
  return std::make_unique<HostExecuteStartThunk>(std::move(name), std::move(call));
}

ThunkPtr Done(std::string name, std::shared_ptr<const HostCall> call) {
  return std::make_unique<HostExecuteDoneThunk>(std::move(name), std::move(call));
}

ThunkPtr Custom(std::string name, Lane lane, BufferUses uses, Slice touched,
                std::function<absl::Status(uint64_t*)> work) {
  return std::make_unique<CustomThunk>(std::move(name), lane, std::move(uses), touched,
                                       std::move(work));
}

ProgramBuilder::ProgramBuilder()
    : program_{.name = "test",
               .target = "host",
               .kernels = {{.names = {"mix"}, .functions = {MixKernel}}}} {}

PlacedSlice ProgramBuilder::Add(int64_t words, MemorySpace space, bool is_argument,
                                bool is_result) {
  Allocation& allocation = program_.allocations.emplace_back(Allocation{space, words * kWord});
  if (is_argument) {
    allocation.argument = std::ssize(program_.argument_shapes);
    program_.argument_shapes.push_back(WordsShape(words, space));
  }
  if (is_result) {
    allocation.result = std::ssize(program_.result_shapes);
    program_.result_shapes.push_back(WordsShape(words, space));
  }
  return {{static_cast<int32_t>(program_.allocations.size() - 1), 0, allocation.size}, space};
}

PlacedSlice ProgramBuilder::Argument(int64_t words, MemorySpace space) {
  return Add(words, space, /*is_argument=*/true, /*is_result=*/false);
}

PlacedSlice ProgramBuilder::Result(int64_t words, MemorySpace space) {
  return Add(words, space, /*is_argument=*/false, /*is_result=*/true);
}

PlacedSlice ProgramBuilder::Donated(int64_t words, MemorySpace space) {
  return Add(words, space, /*is_argument=*/true, /*is_result=*/true);
}

PlacedSlice ProgramBuilder::Temporary(int64_t words, MemorySpace space) {
  return Add(words, space, /*is_argument=*/false, /*is_result=*/false);
}

PlacedSlice ProgramBuilder::Constant(const Words& words) {
  const PlacedSlice placed = Temporary(std::ssize(words));
  auto& bytes = program_.allocations.back().constants.emplace(placed.slice.size);
  std::memcpy(bytes.data(), words.data(), bytes.size());
  return placed;
}

HostOperand ProgramBuilder::Operand(PlacedSlice placed) {
  const int64_t words = placed.slice.size / kWord;
  HostOperand operand{WordsShape(words), placed.slice};
  if (placed.space == kDevice) operand.staging = Temporary(words, kHost).slice;
  return operand;
}

std::shared_ptr<Program> ProgramBuilder::Build(ThunkSequence thunks) {
  program_.thunks = std::move(thunks);
  return std::make_shared<Program>(std::move(program_));
}

std::shared_ptr<const Program> HostMixProgram(int64_t words, std::function<absl::Status()> hook) {
  ProgramBuilder b;
  const PlacedSlice into = b.Donated(words);
  const PlacedSlice from = b.Argument(words);
  return b.Build(Steps(
      Custom("hook", Lane::kCompute, {}, {},
             [hook = std::move(hook)](uint64_t*) { return hook ? hook() : absl::OkStatus(); }),
      Mix("mix", from, into)));
}

Buffer ExecutionTest::Upload(const Words& words, MemorySpace space) {
  return ValueOf(Buffer::FromBytes(executor_, WordsShape(std::ssize(words), space), words.data()));
}

Words ExecutionTest::Download(const Buffer& buffer) {
  Words words(buffer.memory().size / kWord);
  EXPECT_THAT(buffer.ToBytes(words.data()), Succeeds());
  return words;
}

std::unique_ptr<Executable> ExecutionTest::Load(std::shared_ptr<const Program> program) {
  return ValueOf(Executable::Load(executor_, std::move(program)));
}

absl::StatusOr<std::vector<Words>> ExecutionTest::TryRun(const Executable& executable,
                                                         const std::vector<Words>& arguments,
                                                         RunOptions options) {
  std::vector<Buffer> buffers;
  buffers.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    buffers.push_back(Upload(arguments[i], executable.program().argument_shapes[i].space()));
  }
  options.statistics = &statistics_;
  FERRY_ASSIGN_OR_RETURN(buffers, executable.Run(std::move(buffers), options));
  std::vector<Words> results;
  results.reserve(buffers.size());
  for (const Buffer& buffer : buffers) results.push_back(Download(buffer));
  return results;
}

std::vector<Words> ExecutionTest::Run(std::shared_ptr<const Program> program,
                                      const std::vector<Words>& arguments,
                                      const RunOptions& options) {
  return ValueOf(TryRun(*Load(std::move(program)), arguments, options));
}

}  // namespace ferry
