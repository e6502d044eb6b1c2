#include "ferry/runtime/program/thunk.h"

#include <array>

#include "ferry/runtime/program/program.h"
#include "ferry/runtime/program/run_state.h"
#include "ferry/support/status.h"

namespace ferry {

std::string_view Spelling(Lane lane) {
  static constexpr std::array<std::string_view, kLaneCount> kNames = {
      "compute", "h2d", "d2h", "host", "read", "write", "network", "launcher"};
  return kNames[static_cast<int>(lane)];
}

DeviceMemory ThunkContext::operator[](const Slice& slice) const { return run.Resolve(slice); }

absl::Status Thunk::Validate(const Program& program) const {
  for (const BufferUse& use : Uses()) {
    FERRY_RETURN_IF_ERROR(CheckSpace(program, {use.slice, MemorySpace::kDevice}));
  }
  return absl::OkStatus();
}

void ForEachThunk(const ThunkSequence& thunks, absl::FunctionRef<void(const Thunk&)> visit) {
  for (const std::unique_ptr<Thunk>& thunk : thunks) {
    visit(*thunk);
    for (const ThunkSequence* body : thunk->Bodies()) ForEachThunk(*body, visit);
  }
}

}  // namespace ferry
