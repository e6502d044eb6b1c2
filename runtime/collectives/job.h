// Devices that run programs together, in one process or in several.
//
//   JointRun run(job, std::make_shared<Team>(program, Dims{0, 1}));
//   // Then on a thread for each device:
//   run.RunRank(rank, [&](Peers& peers) {
//     return executable->Run({}, {.peers = &peers}).status();
//   });
#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ferry/runtime/collectives/communicator.h"
#include "ferry/runtime/collectives/key_value_store.h"
#include "ferry/runtime/collectives/peers.h"
#include "ferry/runtime/program/program.h"

namespace ferry {

class Connections;

struct JobSettings {
  std::vector<int> process_of_device;    // Devices are numbered across the job.
  int process = 0;                       // This one.
  std::shared_ptr<KeyValueStore> store;  // Only for several processes.
  // How long a device waits for the others before all of them fail.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  std::string interface = "lo";
  Connector connect = ConnectWithLibrary;
};

// A program's place on a job's devices.
struct Team {
  Team(const Program& program, Dims devices);

  std::string name;
  Dims devices;  // By rank.
  // Of ranks, each once, in the order of first use. A permute's is all of them.
  std::vector<Dims> groups;
  size_t fingerprint = 0;  // Of the collectives and the control flow around them.
};

// Thread-safe. The devices must outlive it and its runs.
//
// A run that fails on one device fails on all, and once its devices have met, so do the other runs
// that are under way. In one process the next run connects afresh.
// Processes cannot tell which of their runs the others have lost, so there the failure is final.
class Job {
 public:
  explicit Job(JobSettings settings);
  ~Job();

  // For a run to use from its start to its end.
  std::shared_ptr<Connections> connections();
  // Fails the runs that are under way.
  void Cancel();
  // To be called before the store goes away. From then on, it is asked for news only during runs.
  void Retire();

 private:
  const JobSettings settings_;
  std::mutex mutex_;
  std::shared_ptr<Connections> connections_;
};

// One run of a team, as the ranks of this process share it. Every process must begin the runs of a
// device in one order.
class JointRun {
 public:
  // `job` must outlive it.
  JointRun(Job& job, std::shared_ptr<const Team> team) : job_(job), team_(std::move(team)) {}

  // To be called for each rank of this process, on a thread of its own. Returns the first failure
  // of any rank, which names that one's device.
  absl::Status RunRank(int64_t rank, absl::FunctionRef<absl::Status(Peers&)> run);

 private:
  friend class Peers;
  absl::Status AwaitLocalRanks(int64_t rank);
  // For a rank that has failed. Unset if the ranks have met, or some are in another process.
  std::optional<absl::Status> Withdraw(int64_t rank, const absl::Status& status);

  Job& job_;
  const std::shared_ptr<const Team> team_;
  std::mutex mutex_;
  std::condition_variable all_arrived_;
  std::shared_ptr<Connections> connections_;  // Those of the moment at which its first rank began.
  Dims arrived_;
  absl::Status withdrawal_;  // Why a rank will never arrive.
};

}  // namespace ferry
