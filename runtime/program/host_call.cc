#include "ferry/runtime/program/host_call.h"

#include "absl/container/flat_hash_set.h"

namespace ferry {

std::vector<std::shared_ptr<const Program>> HostPrograms(const Program& program) {
  std::vector<std::shared_ptr<const Program>> programs;
  absl::flat_hash_set<const Program*> seen;
  ForEachThunk(program.thunks, [&](const Thunk& thunk) {
    const HostCall* call = thunk.traits().starts;
    if (call != nullptr && seen.insert(call->program.get()).second)
      programs.push_back(call->program);
  });
  return programs;
}

}  // namespace ferry
