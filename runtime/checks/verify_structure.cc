// VerifyStructure, of verifier.h.
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ferry/runtime/checks/verifier.h"
#include "ferry/runtime/program/errors.h"
#include "ferry/runtime/program/host_call.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(Cat(pieces...));
}

// Each leaf that has bytes has one allocation, of its size and in its space.
absl::Status VerifyLeaves(const Program& program, std::string_view role,
                          const std::vector<Shape>& shapes,
                          std::optional<int64_t> Allocation::* leaf_of) {
  std::vector<bool> held(shapes.size());
  for (const Allocation& allocation : program.allocations) {
    const std::optional<int64_t> leaf = allocation.*leaf_of;
    if (!leaf) continue;
    if (*leaf < 0 || *leaf >= std::ssize(shapes) || held[*leaf] || allocation.constants) {
      return Invalid("an allocation cannot be ", role, " ", *leaf);
    }
    held[*leaf] = true;
    const Shape& shape = shapes[*leaf];
    if (allocation.size != shape.byte_size() ||
        (allocation.size > 0 && allocation.space != shape.space())) {
      return Invalid(role, " ", *leaf, " is ", shape.ToString(), ", but has ", allocation.size,
                     " bytes of ", SpaceName(allocation.space), " memory");
    }
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (!held[i] && shapes[i].byte_size() > 0) return Invalid(role, " ", i, " has no allocation");
  }
  return absl::OkStatus();
}

absl::Status VerifyAllocations(const Program& program) {
  for (size_t i = 0; i < program.allocations.size(); ++i) {
    const Allocation& allocation = program.allocations[i];
    if (allocation.constants && allocation.space == MemorySpace::kDisk) {
      return Invalid("allocation ", i, " cannot have constants on the disk");
    }
    if (allocation.size < 0 ||
        (allocation.constants && std::ssize(*allocation.constants) != allocation.size)) {
      return Invalid("allocation ", i, " cannot have ", allocation.size, " bytes");
    }
  }
  FERRY_RETURN_IF_ERROR(
      VerifyLeaves(program, "argument", program.argument_shapes, &Allocation::argument));
  return VerifyLeaves(program, "result", program.result_shapes, &Allocation::result);
}

class StepVerifier {
 public:
  explicit StepVerifier(const Program& program) : program_(program), loops_(program.loop_count) {
    for (const KernelImage& image : program.kernels) {
      kernels_.insert(image.names.begin(), image.names.end());
    }
  }

  absl::Status VerifySequence(const ThunkSequence& thunks) {
    absl::flat_hash_set<const HostCall*> in_flight;
    for (const std::unique_ptr<Thunk>& thunk : thunks) {
      FERRY_RETURN_IF_ERROR(InStep(*thunk, VerifyThunk(*thunk)));
      FERRY_RETURN_IF_ERROR(InStep(*thunk, VerifyHostCall(*thunk, in_flight)));
      FERRY_RETURN_IF_ERROR(VerifyBodies(*thunk));
    }
    for (const std::unique_ptr<Thunk>& thunk : thunks) {
      const HostCall* start = thunk->traits().starts;
      if (start != nullptr && in_flight.contains(start)) {
        return InStep(*thunk, absl::FailedPreconditionError("its sequence has no done for it"));
      }
    }
    return absl::OkStatus();
  }

 private:
  struct Loop {
    bool seen = false;
    bool in_body = false;
    int32_t ring_length = 0;  // Once a slice has rotated with it.
  };

  absl::Status VerifyThunk(const Thunk& thunk) {
    for (const BufferUse& use : thunk.Uses()) {
      FERRY_RETURN_IF_ERROR(VerifyRotation(use.slice));
      FERRY_RETURN_IF_ERROR(VerifyUse(use));
    }
    for (const Slice& load : thunk.Loads()) {
      FERRY_RETURN_IF_ERROR(CheckSpace(program_, Place(program_, load)));
    }
    if (thunk.lane() == Lane::kLauncher && !thunk.resource_uses().empty()) {
      return Invalid("uses a resource, but is on no stream");
    }
    for (const KernelLaunch& launch : thunk.traits().launches) {
      if (!kernels_.contains(launch.kernel)) return Invalid("has no kernel ", launch.kernel);
    }
    return thunk.Validate(program_);
  }

  absl::Status VerifyRotation(const Slice& slice) {
    const auto [number, count, stride] = slice.rotation;
    if (count == 1) return absl::OkStatus();
    if (count < 1 || stride < 0) return Invalid("has a malformed rotation");
    if (number < 0 || number >= std::ssize(loops_) || !loops_[number].in_body) {
      return Invalid(ToString(slice), " is outside the body of its loop");
    }
    int32_t& length = loops_[number].ring_length;
    if (length != 0 && length != count) {
      return Invalid(ToString(slice), " has a ring of ", count, ", but its loop's are of ", length);
    }
    length = count;
    return absl::OkStatus();
  }

  absl::Status VerifyUse(const BufferUse& use) const {
    const Slice& slice = use.slice;
    if (slice.allocation < 0 || slice.allocation >= std::ssize(program_.allocations)) {
      return Invalid(ToString(slice), " is in no allocation");
    }
    const Allocation& allocation = program_.allocations[slice.allocation];
    const __int128 end =
        (__int128{slice.rotation.count - 1} * slice.rotation.stride) + slice.offset + slice.size;
    if (slice.offset < 0 || slice.size < 0 || (slice.size > 0 && end > allocation.size)) {
      return Invalid(ToString(slice), " is outside its allocation of ", allocation.size, " bytes");
    }
    if (use.writes() && slice.size > 0 && !allocation.result && !allocation.is_temporary()) {
      return Invalid("writes ", ToString(slice), ", which is ",
                     allocation.constants ? "a constant" : "an argument that is not donated");
    }
    return absl::OkStatus();
  }

  static absl::Status VerifyHostCall(const Thunk& thunk,
                                     absl::flat_hash_set<const HostCall*>& in_flight) {
    if (const HostCall* start = thunk.traits().starts) {
      if (!in_flight.insert(start).second) {
        return absl::FailedPreconditionError("the host call is already in flight");
      }
      if (!HostPrograms(*start->program).empty()) {
        return Invalid("a host program cannot make host calls");
      }
    }
    const HostCall* done = thunk.traits().finishes;
    if (done != nullptr && in_flight.erase(done) == 0) {
      return absl::FailedPreconditionError("the host call has not been started");
    }
    return absl::OkStatus();
  }

  absl::Status VerifyBodies(const Thunk& thunk) {
    const std::vector<const ThunkSequence*> bodies = thunk.Bodies();
    const std::optional<LoopTraits> loop = thunk.traits().loop;
    if (!loop) {
      for (const ThunkSequence* body : bodies) FERRY_RETURN_IF_ERROR(VerifySequence(*body));
      return absl::OkStatus();
    }
    Loop& state = loops_[loop->number];
    if (std::exchange(state.seen, true)) {
      return InStep(thunk, Invalid("another loop has the number ", loop->number));
    }
    FERRY_RETURN_IF_ERROR(VerifySequence(*bodies[LoopTraits::kCondition]));
    state.in_body = true;
    FERRY_RETURN_IF_ERROR(VerifySequence(*bodies[LoopTraits::kBody]));
    state.in_body = false;
    return absl::OkStatus();
  }

  const Program& program_;
  std::vector<Loop> loops_;
  absl::flat_hash_set<std::string_view> kernels_;
};

}  // namespace

absl::Status VerifyStructure(const Program& program) {
  if (program.loop_count < 0) return Invalid("a program cannot have a negative number of loops");
  FERRY_RETURN_IF_ERROR(VerifyAllocations(program));
  // The checks of a host call rely on its program's signature.
  for (const auto& callee : HostPrograms(program)) {
    FERRY_RETURN_IF_ERROR(
        WithContext(Cat("host program '", callee->name, "'"), VerifyAllocations(*callee)));
  }
  return StepVerifier(program).VerifySequence(program.thunks);
}

}  // namespace ferry
