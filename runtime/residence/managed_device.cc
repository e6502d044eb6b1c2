#include "ferry/runtime/residence/managed_device.h"

#include <utility>

#include "absl/container/inlined_vector.h"
#include "ferry/runtime/collectives/job.h"
#include "ferry/runtime/execution/run_queue.h"
#include "ferry/runtime/platforms/host/host_stream.h"
#include "ferry/runtime/program/errors.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/out_of_memory.h"
#include "ferry/support/physical_memory.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Each share is a divisor: new arrays go to the device until it holds half of its limit.
constexpr int64_t kShareForNewArrays = 2;
// Moving this share of the device before this many runs in a row is worth a warning.
constexpr int64_t kShareWorthWarning = 16;
constexpr int kRunsWorthWarning = 3;
// With no host limit, second copies of arrays are dropped above this share of the machine's memory.
constexpr int64_t kShareForSecondCopies = 2;

// Keeps tenants in place for one job.
class Holds {
 public:
  explicit Holds(Ledger& ledger) : ledger_(ledger) {}
  Holds(const Holds&) = delete;
  Holds& operator=(const Holds&) = delete;
  ~Holds() {
    for (const auto& [tenant, space] : held_) ledger_.LetGo(*tenant, space);
  }

  void Add(Tenant& tenant, MemorySpace space) {
    if (!ledger_.has_limits()) return;
    ledger_.Hold(tenant, space);
    held_.emplace_back(&tenant, space);
  }

 private:
  Ledger& ledger_;
  absl::InlinedVector<std::pair<Tenant*, MemorySpace>, 8> held_;
};

// Jobs run in order, so an array that is not ready can only be one that a callback has been handed.
absl::Status CheckMade(const ManagedArray& array) {
  if (array.ready()->is_ready()) return array.ready()->Await();
  return absl::FailedPreconditionError("a callback cannot use the result of a later run");
}

}  // namespace

absl::Status ManagedDevice::CheckShapes(const Program& program,
                                        const std::vector<Argument>& arguments) {
  const std::vector<Shape>& expected = program.argument_shapes;
  if (arguments.size() != expected.size()) {
    return absl::InvalidArgumentError(Cat("found ", arguments.size(), " arguments, but '",
                                          program.name, "' has ", expected.size(), " parameters"));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Shape& found = arguments[i].array->shape();
    // Any array without bytes stands for a token.
    if (expected[i].is_token() ? found.byte_size() > 0 : !SameIgnoringLayout(found, expected[i])) {
      return absl::InvalidArgumentError(Cat("parameter ", i, " is given ",
                                            found.ToStringWithoutLayout(), ", expected ",
                                            expected[i].ToStringWithoutLayout()));
    }
  }
  return absl::OkStatus();
}

ManagedDevice::ManagedDevice(std::shared_ptr<Executor> executor, const MemoryLimits& limits,
                             std::shared_ptr<DiskStore> disk_store)
    : executor_(std::move(executor)),
      ledger_(std::make_shared<Ledger>(std::shared_ptr<Device>(executor_, &executor_->device()),
                                       limits, std::move(disk_store))) {
  if (IsCpu(executor_->device().description().platform)) {
    this_thread_ = MakeImmediateStream(executor_->device());
  }
}

ManagedDevice::~ManagedDevice() { executor_->run_queue().Drain(); }

ManagedDevice::Statistics ManagedDevice::statistics() const {
  return {{ledger_->usage(MemorySpace::kDevice), ledger_->usage(MemorySpace::kHost),
           ledger_->usage(MemorySpace::kDisk)},
          ledger_->moved_bytes(),
          h2d_bytes_,
          d2h_bytes_,
          disk_read_bytes_,
          disk_write_bytes_};
}

std::optional<ManagedDevice::Placement> ManagedDevice::TryPlace(const Shape& shape) {
  const auto in = [&](MemorySpace space, int64_t share) -> std::optional<Placement> {
    if (space == MemorySpace::kDevice && shape.on_host()) return std::nullopt;
    std::optional<Claim> claim = ledger_->TryClaim(space, shape.byte_size(), share);
    return claim ? std::optional(Placement(space, *std::move(claim))) : std::nullopt;
  };
  if (auto placement = in(MemorySpace::kDevice, kShareForNewArrays)) return placement;
  if (auto placement = in(MemorySpace::kHost, 1)) return placement;
  if (auto placement = in(MemorySpace::kDevice, 1)) return placement;
  return ledger_->disk_store() != nullptr ? in(MemorySpace::kDisk, 1) : std::nullopt;
}

absl::StatusOr<Buffer> ManagedDevice::Allocate(const Shape& shape, MemorySpace space) const {
  return space == MemorySpace::kDisk ? Buffer::AllocateIn(*ledger_->disk_store(), executor_, shape)
                                     : Buffer::Allocate(executor_, shape.WithSpace(space));
}

absl::StatusOr<ManagedDevice::Placement> ManagedDevice::Place(const Shape& shape) {
  if (std::optional<Placement> placement = TryPlace(shape)) return *std::move(placement);
  FERRY_ASSIGN_OR_RETURN(Claim claim, ledger_->MakeRoom(MemorySpace::kHost, shape.byte_size()));
  return Placement(MemorySpace::kHost, std::move(claim));
}

absl::Status ManagedDevice::Fill(ManagedArray& array, Placement placement,
                                 const void* bytes) const {
  const Shape& shape = array.shape();
  auto& [space, claim] = placement;
  FERRY_ASSIGN_OR_RETURN(Buffer buffer, Allocate(shape, space));
  FERRY_RETURN_IF_ERROR(
      buffer.Write(0, absl::MakeSpan(static_cast<const std::byte*>(bytes), shape.byte_size())));
  array.is_new = space != shape.space();
  array.Add({std::move(claim), std::move(buffer)});
  return absl::OkStatus();
}

absl::StatusOr<ManagedArrayPtr> ManagedDevice::Put(const Shape& shape, const void* bytes) {
  auto array = std::make_shared<ManagedArray>(ledger_, shape, Completion::Done());
  {
    const Ledger::Arrival arrival(*ledger_);
    if (std::optional<Placement> placement = TryPlace(shape)) {
      FERRY_RETURN_IF_ERROR(Fill(*array, *std::move(placement), bytes));
      return array;
    }
  }
  FERRY_RETURN_IF_ERROR(executor_->run_queue().RunAndWait([&]() -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(Placement placement, Place(shape));
    return Fill(*array, std::move(placement), bytes);
  }));
  return array;
}

absl::StatusOr<ManagedArrayPtr> ManagedDevice::PutInFiles(const Shape& shape, DiskArrayPtr bytes) {
  auto array = std::make_shared<ManagedArray>(ledger_, shape, Completion::Done());
  FERRY_ASSIGN_OR_RETURN(Buffer buffer, Buffer::OnDisk(executor_, shape, std::move(bytes)));
  array->is_new = true;
  array->Add({Claim(), std::move(buffer)});
  return array;
}

ManagedArrayPtr ManagedDevice::CopyAsync(ManagedArrayPtr array, MemorySpace space) {
  auto copy = std::make_shared<ManagedArray>(ledger_, array->shape().WithSpace(space),
                                             std::make_shared<Completion>());
  auto job = [this, array = std::move(array), copy]() -> absl::Status {
    FERRY_RETURN_IF_ERROR(CheckMade(*array));
    FERRY_ASSIGN_OR_RETURN(Placement placement, Place(copy->shape()));
    std::optional<Buffer> source = array->In(placement.first);
    if (!source) {
      FERRY_ASSIGN_OR_RETURN(source, array->Nearest());
    }
    FERRY_ASSIGN_OR_RETURN(Buffer buffer, Allocate(copy->shape(), placement.first));
    FERRY_RETURN_IF_ERROR(buffer.CopyFrom(*source));
    copy->is_new = placement.first != copy->shape().space();
    copy->Add({std::move(placement.second), std::move(buffer)});
    return absl::OkStatus();
  };
  executor_->run_queue().Submit(std::move(job), copy->ready());
  return copy;
}

ManagedArrayPtr ManagedDevice::FetchAsync(ManagedArrayPtr array, MemorySpace space) {
  auto copy = std::make_shared<ManagedArray>(ledger_, array->shape().WithSpace(space),
                                             std::make_shared<Completion>());
  const auto bytes = std::make_shared<std::vector<std::byte>>();
  const auto is_read = std::make_shared<Completion>();
  // As soon as it is ready, and so before any later run of its own device can take its memory.
  const std::shared_ptr<Completion> ready = array->ready();
  ready->OnReady([array = std::move(array), bytes, is_read](const absl::Status&) {
    is_read->Set(CatchingOutOfMemory([&] {
      bytes->resize(array->shape().byte_size());
      return array->Read(bytes->data());
    }));
  });
  auto job = [this, copy, bytes, is_read]() -> absl::Status {
    FERRY_RETURN_IF_ERROR(is_read->Await());
    FERRY_ASSIGN_OR_RETURN(Placement placement, Place(copy->shape()));
    return Fill(*copy, std::move(placement), bytes->data());
  };
  executor_->run_queue().Submit(std::move(job), copy->ready());
  return copy;
}

absl::StatusOr<void*> ManagedDevice::Anchor(const ManagedArrayPtr& array) {
  const MemorySpace space = array->shape().space();
  void* address = nullptr;
  FERRY_RETURN_IF_ERROR(executor_->run_queue().RunAndWait([&]() -> absl::Status {
    FERRY_RETURN_IF_ERROR(CheckMade(*array));
    FERRY_RETURN_IF_ERROR(array->BringTo(space).status());
    ledger_->Hold(*array, space);
    address = array->In(space).value().memory().data;
    return absl::OkStatus();
  }));
  return address;
}

absl::StatusOr<std::shared_ptr<ManagedProgram>> ManagedDevice::Load(
    std::shared_ptr<const Program> program) {
  const MemoryLimits limits = {ledger_->usage(MemorySpace::kDevice).limit,
                               ledger_->usage(MemorySpace::kHost).limit,
                               ledger_->usage(MemorySpace::kDisk).limit};
  FERRY_RETURN_IF_ERROR(WithPeakBuffers(*program, CheckLimits(FootprintOf(*program), limits)));
  auto managed = std::make_shared<ManagedProgram>(ledger_, executor_, std::move(program));
  {
    const Ledger::Arrival arrival(*ledger_);
    Holds holds(*ledger_);
    for (const MemorySpace space : kSpaces) holds.Add(*managed, space);
    FERRY_RETURN_IF_ERROR(managed->Load(/*may_evict=*/false));
    if (managed->executable() != nullptr) return managed;
  }
  FERRY_RETURN_IF_ERROR(
      executor_->run_queue().RunAndWait([&] { return managed->Load(/*may_evict=*/true); }));
  return managed;
}

absl::StatusOr<ManagedDevice::Pending> ManagedDevice::RunAsync(
    std::shared_ptr<ManagedProgram> program, std::vector<Argument> arguments,
    absl::Span<const Shape> result_shapes, std::shared_ptr<const void> keep) {
  return RunAsync(std::move(program), std::move(arguments), result_shapes, std::move(keep), {});
}

absl::StatusOr<ManagedDevice::Pending> ManagedDevice::RunAsync(
    std::shared_ptr<ManagedProgram> program, std::vector<Argument> arguments,
    absl::Span<const Shape> result_shapes, std::shared_ptr<const void> keep, Part part) {
  FERRY_RETURN_IF_ERROR(CheckShapes(program->program(), arguments));
  FERRY_CHECK(result_shapes.size() == program->program().result_shapes.size());
  Pending pending = {.done = std::make_shared<Completion>()};
  pending.results.reserve(result_shapes.size());
  for (const Shape& shape : result_shapes) {
    pending.results.push_back(std::make_shared<ManagedArray>(ledger_, shape, pending.done));
  }
  const bool is_brief = this_thread_ != nullptr && program->is_brief();
  executor_->run_queue().Submit(
      [this, program = std::move(program), arguments = std::move(arguments),
       results = pending.results, keep = std::move(keep), part = std::move(part)] {
        if (part.run == nullptr)
          return Run(*program, arguments, results, {.shuffle = part.shuffle});
        return part.run->RunRank(part.rank, [&](Peers& peers) {
          return Run(*program, arguments, results, {.shuffle = part.shuffle, .peers = &peers});
        });
      },
      pending.done, is_brief ? RunQueue::Length::kBrief : RunQueue::Length::kLong);
  return pending;
}

absl::Status ManagedDevice::MoveToHomes(ManagedProgram& program,
                                        const std::vector<Argument>& arguments) {
  const std::vector<Shape>& homes = program.program().argument_shapes;
  int64_t moved = 0;
  std::shared_ptr<DiskStore> store;
  if (const std::string& directory = program.program().spill_directory; !directory.empty()) {
    FERRY_ASSIGN_OR_RETURN(store, DiskStore::In(directory));
  }
  // Those that leave a memory make room for those that come.
  for (const MemorySpace space : {MemorySpace::kDisk, MemorySpace::kHost, MemorySpace::kDevice}) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (homes[i].space() != space || homes[i].byte_size() == 0) continue;
      ManagedArray& array = *arguments[i].array;
      const bool is_new = array.is_new;
      FERRY_ASSIGN_OR_RETURN(const int64_t bytes, array.BringTo(space, store.get()));
      if (!is_new) moved += bytes;
      if (bytes > 0 && space == MemorySpace::kHost &&
          !ledger_->IsHeld(array, MemorySpace::kDevice)) {
        FERRY_RETURN_IF_ERROR(array.Vacate(MemorySpace::kDevice));
      }
    }
  }
  if (moved == 0) {
    program.unsettled_runs = 0;
    return absl::OkStatus();
  }
  const int64_t limit = ledger_->usage(MemorySpace::kDevice).limit.value_or(0);
  if (moved >= limit / kShareWorthWarning && ++program.unsettled_runs == kRunsWorthWarning &&
      !std::exchange(has_warned_of_moves_, true)) {
    executor_->device().Warn(
        Cat("'", program.program().name, "' keeps having to move its arguments into place (",
            FormatByteSize(moved), " this time), since other work moves them away; ",
            "one function for the whole step would keep them there"));
  }
  if (ledger_->disk_store() != nullptr) return absl::OkStatus();  // Then the host has a limit.
  return ledger_->ShrinkTo(MemorySpace::kHost, PhysicalMemoryBytes() / kShareForSecondCopies);
}

absl::Status ManagedDevice::Run(ManagedProgram& program, const std::vector<Argument>& arguments,
                                const std::vector<ManagedArrayPtr>& results, RunOptions options) {
  for (const Argument& argument : arguments) FERRY_RETURN_IF_ERROR(CheckMade(*argument.array));
  const std::vector<Shape>& homes = program.program().argument_shapes;
  const auto prepared = [&](const absl::Status& status) {
    return status.ok() ? status
                       : WithContext(Cat("making room for '", program.program().name, "'"), status);
  };
  Holds holds(*ledger_);
  for (const MemorySpace space : kSpaces) holds.Add(program, space);
  for (size_t i = 0; i < arguments.size(); ++i) holds.Add(*arguments[i].array, homes[i].space());
  FERRY_RETURN_IF_ERROR(prepared(MoveToHomes(program, arguments)));
  FERRY_RETURN_IF_ERROR(prepared(program.Load(/*may_evict=*/true)));

  // Every argument has a reference of its own, so one that is passed twice is seen to be shared.
  std::vector<Buffer> buffers;
  buffers.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    buffers.push_back(homes[i].byte_size() > 0 ? arguments[i].array->In(homes[i].space()).value()
                                               : Buffer::Wrap(executor_, homes[i], nullptr));
  }
  PerSpace<Claim> claims;
  PerSpace<int64_t> needed;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!program.is_donated(static_cast<int64_t>(i)) || homes[i].byte_size() == 0) continue;
    ManagedArray& array = *arguments[i].array;
    const MemorySpace space = homes[i].space();
    if (arguments[i].is_donated && array.borrowers == 0 && buffers[i].use_count() == 2 &&
        !buffers[i].is_read_only()) {
      claims[space].Merge(array.Surrender(space).claim);
    } else {
      needed[space] += homes[i].byte_size();  // The run updates a copy.
    }
  }
  // Evicting from one space takes room in the next, so that one's turn is later.
  for (const MemorySpace space : kSpaces) {
    absl::StatusOr<Claim> room =
        ledger_->MakeRoom(space, needed[space] + program.working_bytes(space));
    FERRY_RETURN_IF_ERROR(prepared(room.status()));
    claims[space].Merge(*std::move(room));
  }

  RunStatistics counts;
  if (program.has_one_lane() && !options.shuffle) options.stream = this_thread_.get();
  options.cancel = &is_cancelled_;
  options.statistics = &counts;
  FERRY_ASSIGN_OR_RETURN(std::vector<Buffer> made,
                         program.executable()->Run(std::move(buffers), options));
  if (counts.h2d_bytes > 0) h2d_bytes_ += counts.h2d_bytes;
  if (counts.d2h_bytes > 0) d2h_bytes_ += counts.d2h_bytes;
  if (counts.disk_peak_bytes > 0) {
    disk_read_bytes_ += counts.disk_read_bytes;
    disk_write_bytes_ += counts.disk_write_bytes;
  }
  for (size_t i = 0; i < made.size(); ++i) {
    Claim claim = claims[made[i].shape().space()].Split(made[i].shape().byte_size());
    results[i]->Add({std::move(claim), std::move(made[i])});
  }
  return absl::OkStatus();
}

}  // namespace ferry
