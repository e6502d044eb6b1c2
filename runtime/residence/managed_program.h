#pragma once

#include <memory>

#include "ferry/runtime/execution/executable.h"
#include "ferry/runtime/residence/ledger.h"

namespace ferry {

// A program whose constants count towards the limits. When room is needed it is unloaded, and its
// next run loads it again.
class ManagedProgram final : public Tenant {
 public:
  ManagedProgram(std::shared_ptr<Ledger> ledger, std::shared_ptr<Executor> executor,
                 std::shared_ptr<const Program> program);
  ~ManagedProgram() override { Unload(); }

  const Program& program() const { return *program_; }
  // What a run takes beside the arguments and the constants.
  int64_t working_bytes(MemorySpace space) const { return working_bytes_[space]; }
  bool is_donated(int64_t argument) const { return donated_[argument]; }
  // Whether all its steps are on the compute lane, and whether they are also over in microseconds.
  bool has_one_lane() const { return has_one_lane_; }
  bool is_brief() const { return is_brief_; }

  // The rest is for jobs of the run queue, and for whoever has the only reference.

  // Without `may_evict`, it stays unloaded if there is no room.
  absl::Status Load(bool may_evict);
  absl::Status Vacate(MemorySpace space) override;
  const Executable* executable() const { return executable_.get(); }

  int unsettled_runs = 0;  // Those in a row that had to move much of their arguments first.

 private:
  void Unload();

  const std::shared_ptr<Executor> executor_;
  const std::shared_ptr<const Program> program_;
  PerSpace<int64_t> constant_bytes_;
  PerSpace<int64_t> working_bytes_;
  std::vector<bool> donated_;
  bool has_one_lane_ = true;
  bool is_brief_ = false;

  std::optional<PerSpace<Claim>> claims_;
  std::unique_ptr<Executable> executable_;
};

}  // namespace ferry
