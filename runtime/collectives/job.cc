#include "ferry/runtime/collectives/job.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "ferry/runtime/collectives/connections.h"
#include "ferry/runtime/collectives/peers.h"
#include "ferry/runtime/program/errors.h"
#include "ferry/support/out_of_memory.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

std::string OutlineOfCollectives(const ThunkSequence& thunks) {
  std::string outline;
  for (const std::unique_ptr<Thunk>& thunk : thunks) {
    if (thunk->lane() == Lane::kNetwork) Append(outline, thunk->Describe(), ";");
    for (const ThunkSequence* body : thunk->Bodies()) {
      const std::string inner = OutlineOfCollectives(*body);
      if (!inner.empty()) Append(outline, thunk->Describe(), "(", inner, ")");
    }
  }
  return outline;
}

}  // namespace

Team::Team(const Program& program, Dims devices)
    : name(program.name),
      devices(std::move(devices)),
      fingerprint(std::hash<std::string>()(name + OutlineOfCollectives(program.thunks))) {
  const auto add = [&](const Dims& group) {
    if (std::ranges::count(groups, group) == 0) groups.push_back(group);
  };
  ForEachThunk(program.thunks, [&](const Thunk& thunk) {
    const CollectiveDescriptor* step = thunk.traits().collective;
    // A step for another count of devices fails when it runs.
    if (step == nullptr || step->rank_count != std::ssize(this->devices)) return;
    if (step->kind == CollectiveDescriptor::Kind::kPermute) {
      add(Sequence(step->rank_count));
    } else {
      std::ranges::for_each(step->groups, add);
    }
  });
}

Job::Job(JobSettings settings) : settings_(std::move(settings)) {
  // From the start, so that this process answers a roll call even before its first run.
  if (settings_.store != nullptr) connections();
}

Job::~Job() = default;

std::shared_ptr<Connections> Job::connections() {
  const std::scoped_lock lock(mutex_);
  if (connections_ == nullptr || (settings_.store == nullptr && !connections_->status().ok())) {
    connections_ = std::make_shared<Connections>(settings_);
  }
  return connections_;
}

void Job::Cancel() {
  const std::scoped_lock lock(mutex_);
  if (connections_ != nullptr) connections_->ReportFault(-1, CancelledRun());
}

void Job::Retire() {
  const std::scoped_lock lock(mutex_);
  if (connections_ != nullptr) connections_->Retire();
}

absl::Status JointRun::RunRank(int64_t rank, absl::FunctionRef<absl::Status(Peers&)> run) {
  if (!team_->groups.empty()) {
    const std::scoped_lock lock(mutex_);
    if (connections_ == nullptr) connections_ = job_.connections();
  }
  Peers peers(*this, rank);
  absl::Status status = CatchingOutOfMemory([&] { return run(peers); });
  if (connections_ == nullptr || (status.ok() && connections_->status().ok())) return status;
  if (std::optional<absl::Status> failure = Withdraw(rank, status)) return *std::move(failure);
  const bool is_first = connections_->ReportFault(team_->devices[rank], status);
  const absl::Status verdict = connections_->AwaitVerdict();
  return is_first ? status : verdict;
}

// Nothing has been sent yet, so the connections stay, and with them the earlier runs.
std::optional<absl::Status> JointRun::Withdraw(int64_t rank, const absl::Status& status) {
  const auto is_local = [&](int64_t device) { return connections_->IsLocal(device); };
  const std::scoped_lock lock(mutex_);
  if (!withdrawal_.ok()) return withdrawal_;
  if (Contains(arrived_, rank) || !connections_->status().ok() ||
      !std::ranges::all_of(team_->devices, is_local)) {
    return std::nullopt;
  }
  withdrawal_ = connections_->AsFaultOf(team_->devices[rank], status);
  all_arrived_.notify_all();
  return status;
}

absl::Status JointRun::AwaitLocalRanks(int64_t rank) {
  const int64_t expected = std::ranges::count_if(
      team_->devices, [&](int64_t device) { return connections_->IsLocal(device); });
  std::unique_lock lock(mutex_);
  arrived_.push_back(rank);
  const auto is_decided = [&] { return std::ssize(arrived_) >= expected || !withdrawal_.ok(); };
  if (is_decided()) all_arrived_.notify_all();
  while (!all_arrived_.wait_for(lock, Connections::kTick, is_decided)) {
    FERRY_RETURN_IF_ERROR(connections_->status());
  }
  return withdrawal_;
}

}  // namespace ferry
