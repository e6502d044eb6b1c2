#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "ferry/runtime/collectives/job.h"
#include "ferry/runtime/collectives/roll_call.h"

namespace ferry {

// A process's communicators, until their first failure, and the watchdog that ends every wait on
// them. Thread-safe.
class Connections {
 public:
  static constexpr std::chrono::milliseconds kTick{100};

  explicit Connections(JobSettings settings);
  ~Connections();

  bool IsLocal(int64_t device) const {
    return settings_.process_of_device.at(device) == settings_.process;
  }

  // Connects `self`, on the first call for it and these devices.
  absl::StatusOr<Communicator*> Between(const Dims& devices, int64_t self, Device& device);
  // Compares a team that is new to this process with the other processes' next new one.
  absl::Status CheckAllHaveThePlan(const Team& team);

  // From Watch until Forget, the watchdog times that rank's waits.
  void Watch(Peers& peers);
  void Forget(Peers& peers);
  void Retire();  // See Job::Retire.

  // Each of these fails all runs, if nothing has yet. A fault is the error of `device`, or of this
  // process if `device` is negative; the result says whether it was the first failure. A loss is a
  // broken connection, which may be anyone's fault.
  bool ReportFault(int64_t device, const absl::Status& status);
  void ReportLoss(const absl::Status& status);

  // What the others are told of that fault.
  absl::Status AsFaultOf(int64_t device, const absl::Status& status) const;

  absl::Status status() const;
  // After a failure: waits until it is known whose it is, and no collective is in flight.
  absl::Status AwaitVerdict();

 private:
  bool Fail(Testimony testimony);
  absl::StatusOr<std::string> Await(const std::string& key);
  // Passes on what a call of the store gave. An error there is a loss.
  absl::Status ReportIfLost(const absl::Status& status);

  // The watchdog's thread. It looks for trouble until a failure, and then finds the verdict.
  void Patrol();
  std::optional<Testimony> FindTrouble();
  bool HearsAlarm();

  const JobSettings settings_;
  const bool has_other_processes_;
  const std::shared_ptr<KeyValueStore> store_;

  std::atomic<bool> has_failed_ = false;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<int64_t, Dims>, std::unique_ptr<Communicator>> communicators_;
  std::map<Dims, std::set<size_t>> agreed_;  // The fingerprints, by the teams' devices.
  std::vector<Peers*> watched_;
  Testimony testimony_;
  std::optional<absl::Status> verdict_;
  bool is_retired_ = false;
  bool is_closing_ = false;

  std::mutex asking_;  // Held while the watchdog asks the store for news.
  std::thread watchdog_;
};

}  // namespace ferry
