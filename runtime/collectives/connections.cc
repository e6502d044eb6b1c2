#include "ferry/runtime/collectives/connections.h"

#include <algorithm>

#include "absl/strings/cord.h"
#include "absl/strings/str_join.h"
#include "ferry/runtime/collectives/peers.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Between two questions to the store, which all processes ask of one server.
constexpr std::chrono::seconds kAskingInterval(1);

constexpr const char* kNamesItsDevice = "ferry/names-its-device";

// A key for the store that is short, however many the devices are.
std::string KeyOf(const Dims& devices) {
  return Cat(std::hash<std::string>()(absl::StrJoin(devices, ",")));
}

}  // namespace

Connections::Connections(JobSettings settings)
    : settings_(std::move(settings)),
      has_other_processes_(settings_.store != nullptr),
      store_(has_other_processes_ ? settings_.store : MakeMemoryStore()),
      watchdog_([this] { Patrol(); }) {}

Connections::~Connections() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  watchdog_.join();
}

absl::Status Connections::ReportIfLost(const absl::Status& status) {
  if (!status.ok()) ReportLoss(status);
  return status;
}

absl::StatusOr<std::string> Connections::Await(const std::string& key) {
  while (true) {
    FERRY_RETURN_IF_ERROR(status());
    absl::StatusOr<std::optional<std::string>> value =
        store_->Get(key, has_other_processes_ ? kAskingInterval : kTick);
    FERRY_RETURN_IF_ERROR(ReportIfLost(value.status()));
    if (value->has_value()) return **std::move(value);
  }
}

absl::StatusOr<Communicator*> Connections::Between(const Dims& devices, int64_t self,
                                                   Device& device) {
  {
    const std::scoped_lock lock(mutex_);
    const auto known = communicators_.find({self, devices});
    if (known != communicators_.end()) return known->second.get();
  }
  const std::string prefix = Cat("group/", KeyOf(devices), "/");
  const Meeting meeting = {
      .member = static_cast<int>(std::ranges::find(devices, self) - devices.begin()),
      .size = static_cast<int>(devices.size()),
      .interface = settings_.interface,
      .post =
          [&](const std::string& key, const std::string& value) {
            return ReportIfLost(store_->Set(prefix + key, value));
          },
      .await = [&](const std::string& key) { return Await(prefix + key); },
      .status = [this] { return status(); },
      .on_failure = [this](const absl::Status& status) { ReportLoss(status); }};
  absl::StatusOr<std::unique_ptr<Communicator>> made = settings_.connect(device, meeting);
  if (absl::IsUnavailable(made.status())) ReportLoss(made.status());
  FERRY_RETURN_IF_ERROR(made.status());
  const std::scoped_lock lock(mutex_);
  // The watchdog may have gone through the others already.
  if (has_failed_) return absl::AbortedError("another device has failed");
  return (communicators_[{self, devices}] = *std::move(made)).get();
}

absl::Status Connections::CheckAllHaveThePlan(const Team& team) {
  std::set<int> processes;
  for (const int64_t device : team.devices)
    processes.insert(settings_.process_of_device.at(device));
  if (processes.size() == 1) return absl::OkStatus();
  std::string prefix;
  {
    const std::scoped_lock lock(mutex_);
    std::set<size_t>& agreed = agreed_[team.devices];
    if (!agreed.insert(team.fingerprint).second) return absl::OkStatus();
    prefix = Cat("plan/", KeyOf(team.devices), "/", agreed.size(), "/");
  }
  const std::string own = Cat("'", team.name, "' with the plan ", team.fingerprint);
  FERRY_RETURN_IF_ERROR(ReportIfLost(store_->Set(Cat(prefix, settings_.process), own)));
  for (const int process : processes) {
    FERRY_ASSIGN_OR_RETURN(const std::string theirs, Await(Cat(prefix, process)));
    if (theirs == own) continue;
    return absl::FailedPreconditionError(
        Cat("process ", settings_.process, " runs ", own, ", but process ", process, " runs ",
            theirs, "; all must run the same programs, in one order and with the same options"));
  }
  return absl::OkStatus();
}

void Connections::Watch(Peers& peers) {
  const std::scoped_lock lock(mutex_);
  watched_.push_back(&peers);
  if (watched_.size() == 1) changed_.notify_all();
}

void Connections::Forget(Peers& peers) {
  const std::scoped_lock lock(mutex_);
  std::erase(watched_, &peers);
}

void Connections::Retire() {
  const std::scoped_lock lock(asking_, mutex_);
  is_retired_ = true;
}

absl::Status Connections::AsFaultOf(int64_t device, const absl::Status& status) const {
  // A run that only inherits an error from its arguments is not to blame.
  if (status.GetPayload(kNamesItsDevice)) return status;
  const std::string who =
      device >= 0 ? NameOfDevice(settings_, device) : Cat("process ", settings_.process);
  absl::Status fault(status.code(), Cat(who, " failed: ", status.message()));
  fault.SetPayload(kNamesItsDevice, absl::Cord());
  return fault;
}

bool Connections::ReportFault(int64_t device, const absl::Status& status) {
  return !status.ok() && Fail({.fault = AsFaultOf(device, status)});
}

void Connections::ReportLoss(const absl::Status& status) {
  Fail({.symptom = std::string(status.message())});
}

bool Connections::Fail(Testimony testimony) {
  const std::scoped_lock lock(mutex_);
  if (has_failed_) return false;
  // Now, before the ranks give up.
  for (Peers* peers : watched_) {
    const Dims& team = peers->team().devices;
    if (!peers->TimeWaited()) continue;
    testimony.waiting.insert(team[peers->rank()]);
    testimony.expected.insert(team.begin(), team.end());
  }
  testimony_ = std::move(testimony);
  has_failed_ = true;
  changed_.notify_all();
  return true;
}

absl::Status Connections::status() const {
  if (!has_failed_) return absl::OkStatus();
  const std::scoped_lock lock(mutex_);
  return verdict_.value_or(absl::AbortedError("another device has failed"));
}

absl::Status Connections::AwaitVerdict() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return verdict_.has_value(); });
  return *verdict_;
}

std::optional<Testimony> Connections::FindTrouble() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, communicator] : communicators_) {
    const absl::Status status = watched_.empty() ? absl::OkStatus() : communicator->Poll();
    if (!status.ok()) return Testimony{.symptom = std::string(status.message())};
  }
  for (Peers* peers : watched_) {
    if (peers->TimeWaited() < settings_.timeout) continue;
    return Testimony{.symptom = Cat(NameOfDevice(settings_, peers->team().devices[peers->rank()]),
                                    " waited in '", peers->team().name, "' for the timeout of ",
                                    settings_.timeout.count() / 1e3, " s"),
                     .has_timed_out = true};
  }
  return std::nullopt;
}

bool Connections::HearsAlarm() {
  const std::scoped_lock asking(asking_);
  {
    const std::scoped_lock lock(mutex_);
    if (watched_.empty() && is_retired_) return false;
  }
  // A job that has shut down has no store, and its last runs need none. If they stall, they time
  // out.
  return IsRollBeingCalled(*store_);
}

void Connections::Patrol() {
  auto next_question = std::chrono::steady_clock::now();
  while (!has_failed_) {
    {
      std::unique_lock lock(mutex_);
      const auto is_over = [this] { return is_closing_ || has_failed_; };
      changed_.wait(lock, [&] { return is_over() || has_other_processes_ || !watched_.empty(); });
      changed_.wait_for(lock, kTick, is_over);
      if (is_closing_) return;
    }
    if (std::optional<Testimony> trouble = FindTrouble()) Fail(*std::move(trouble));
    if (!has_other_processes_ || has_failed_ || std::chrono::steady_clock::now() < next_question)
      continue;
    if (HearsAlarm()) Fail({});
    next_question = std::chrono::steady_clock::now() + kAskingInterval;
  }
  // Neither of these changes after a failure. The testimony goes first, so that those who lose a
  // connection find it.
  const absl::Status testified = Testify(*store_, settings_, testimony_);
  {
    // All at once, since NCCL's abort waits for work that may be queued behind another's.
    std::vector<std::jthread> aborting;
    aborting.reserve(communicators_.size());
    for (const auto& [key, it] : communicators_)
      aborting.emplace_back(&Communicator::Abort, it.get());
  }
  absl::Status verdict = CallTheRoll(*store_, settings_, testimony_, testified);
  const std::scoped_lock lock(mutex_);
  verdict_ = std::move(verdict);
  changed_.notify_all();
}

}  // namespace ferry
