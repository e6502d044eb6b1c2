// The communicators do not block, so that no call can wait for ever on a peer. A call that is "in
// progress" is polled until the library has enqueued it.
#include "ferry/runtime/platforms/gpu/nccl_communicator.h"

#include <chrono>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include "ferry/support/strings.h"

namespace ferry {
namespace {

using Kind = CollectiveDescriptor::Kind;

constexpr int kBytes = NcclApi::TypeOf(ElementType::kU8);
// Most calls are enqueued within microseconds, but the first of a kind makes connections.
constexpr int kEagerPolls = 1000;
constexpr std::chrono::microseconds kPollInterval(200);

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(const NcclApi& api, Device& device, int size)
      : api_(api), device_(device), size_(size) {}
  // Destroying it properly would wait for peers that may be gone. Its work is over by now.
  ~NcclCommunicator() override { Abort(); }

  absl::Status Connect(const Meeting& meeting) {
    NcclApi::UniqueId id = {};
    if (meeting.member == 0) {
      FERRY_RETURN_IF_ERROR(Check(api_.unique_id(&id), "ncclGetUniqueId"));
      FERRY_RETURN_IF_ERROR(meeting.post("id", std::string(id.bytes.begin(), id.bytes.end())));
    }
    FERRY_ASSIGN_OR_RETURN(const std::string posted, meeting.await("id"));
    posted.copy(id.bytes.data(), id.bytes.size());
    NcclApi::Config config;
    FERRY_RETURN_IF_ERROR(Check(api_.connect(&handle_, size_, id, meeting.member, &config),
                                "ncclCommInitRankConfig"));
    return AwaitCall(meeting.status);
  }

  absl::Status Enqueue(const Exchange& exchange, Stream& stream) override {
    FERRY_RETURN_IF_ERROR(device_.MakeCurrent());
    {
      const std::scoped_lock lock(mutex_);
      if (handle_ == nullptr) return Aborted();
      FERRY_RETURN_IF_ERROR(Call(exchange, stream.native_handle()));
    }
    return AwaitCall(absl::OkStatus);
  }

  absl::Status Poll() override { return State().status(); }

  void Abort() override {
    const std::scoped_lock lock(mutex_);
    if (handle_ == nullptr) return;
    device_.WarnIfError(device_.WhileCurrent(
        [&] { return Check(api_.abort(std::exchange(handle_, nullptr)), "ncclCommAbort"); }));
  }

 private:
  static absl::Status Aborted() { return absl::AbortedError("the connection has been closed"); }

  absl::Status Check(int code, std::string_view call) const {
    if (code == 0 || code == NcclApi::kInProgress) return absl::OkStatus();
    const std::string_view detail = api_.last_error(nullptr);
    return absl::UnavailableError(
        Cat(call, " failed: ", api_.error_text(code), detail.empty() ? "" : ": ", detail));
  }

  // Whether a call is in progress.
  absl::StatusOr<bool> State() {
    const std::scoped_lock lock(mutex_);
    if (handle_ == nullptr) return Aborted();
    int state = 0;
    FERRY_RETURN_IF_ERROR(Check(api_.state(handle_, &state), "ncclCommGetAsyncError"));
    FERRY_RETURN_IF_ERROR(Check(state, "NCCL"));
    return state == NcclApi::kInProgress;
  }

  absl::Status AwaitCall(const std::function<absl::Status()>& status) {
    for (int64_t polls = 0;; ++polls) {
      FERRY_ASSIGN_OR_RETURN(const bool is_in_progress, State());
      if (!is_in_progress) return absl::OkStatus();
      FERRY_RETURN_IF_ERROR(status());
      if (polls >= kEagerPolls) std::this_thread::sleep_for(kPollInterval);
    }
  }

  absl::Status Call(const Exchange& it, void* stream) {
    const int type = NcclApi::TypeOf(it.type);
    const int reduction = NcclApi::ReductionOf(it.reduction);
    const size_t elements = it.output.size / ByteWidth(it.type);
    const void* from = it.input.data;
    void* to = it.output.data;
    switch (it.kind) {
      case Kind::kAllReduce:
        return Check(api_.all_reduce(from, to, elements, type, reduction, handle_, stream),
                     "ncclAllReduce");
      case Kind::kReduceScatter:
        return Check(api_.reduce_scatter(from, to, elements, type, reduction, handle_, stream),
                     "ncclReduceScatter");
      case Kind::kAllGather:
        return Check(api_.all_gather(from, to, it.input.size, kBytes, handle_, stream),
                     "ncclAllGather");
      case Kind::kBroadcast:
        return Check(api_.broadcast(from, to, it.input.size, kBytes, 0, handle_, stream),
                     "ncclBroadcast");
      default:
        return SendAndReceive(it, stream);
    }
  }

  absl::Status SendAndReceive(const Exchange& it, void* stream) {
    FERRY_RETURN_IF_ERROR(Check(api_.group_start(), "ncclGroupStart"));
    const bool is_permute = it.kind == Kind::kPermute;
    const int64_t bytes = is_permute ? it.input.size : it.input.size / size_;
    absl::Status status;
    for (int peer = 0; peer < size_; ++peer) {
      const int64_t offset = is_permute ? 0 : peer * bytes;
      if (!is_permute || it.target == peer) {
        const void* from = it.input.Part(offset, bytes).data;
        status.Update(Check(api_.send(from, bytes, kBytes, peer, handle_, stream), "ncclSend"));
      }
      if (!is_permute || it.source == peer) {
        void* to = it.output.Part(offset, bytes).data;
        status.Update(Check(api_.receive(to, bytes, kBytes, peer, handle_, stream), "ncclRecv"));
      }
    }
    status.Update(Check(api_.group_end(), "ncclGroupEnd"));
    return status;
  }

  const NcclApi api_;
  Device& device_;
  const int size_;
  std::mutex mutex_;
  void* handle_ = nullptr;
};

}  // namespace

absl::StatusOr<NcclApi> NcclApi::From(SharedLibrary& library) {
  NcclApi api;
#define FERRY_NCCL_FUNCTION(member, symbol, ...) library.Require(#symbol, api.member);
#include "ferry/runtime/platforms/gpu/nccl_functions.def"
  library.Require("ncclGetErrorString", api.error_text);
  library.Require("ncclGetLastError", api.last_error);
  FERRY_RETURN_IF_ERROR(library.status());
  return api;
}

absl::StatusOr<SharedLibrary> OpenNccl(Platform platform) {
  return platform == Platform::kRocm ? SharedLibrary::Open("RCCL", {"librccl.so.1"})
                                     : SharedLibrary::Open("NCCL", {"libnccl.so.2"});
}

absl::StatusOr<std::unique_ptr<Communicator>> ConnectWithNccl(const NcclApi& api, Device& device,
                                                              const Meeting& meeting) {
  // NCCL takes these in no other way, and reads them once. The user's own choice stands. The second
  // is for the memory of stream-ordered pools, which other GPUs of the process cannot reach.
  static const bool is_set =
      setenv("NCCL_SOCKET_IFNAME", Cat("=", meeting.interface).c_str(), /*overwrite=*/0) == 0 &&
      setenv("NCCL_P2P_DIRECT_DISABLE", "1", /*overwrite=*/0) == 0;
  if (!is_set) return absl::ResourceExhaustedError("cannot set NCCL's environment variables");
  auto communicator = std::make_unique<NcclCommunicator>(api, device, meeting.size);
  FERRY_RETURN_IF_ERROR(communicator->Connect(meeting));
  return communicator;
}

absl::StatusOr<std::unique_ptr<Communicator>> OpenAndConnectNccl(Device& device,
                                                                 const Meeting& meeting) {
  FERRY_ASSIGN_OR_RETURN(SharedLibrary library, OpenNccl(device.description().platform));
  FERRY_ASSIGN_OR_RETURN(const NcclApi api, NcclApi::From(library));
  return ConnectWithNccl(api, device, meeting);
}

}  // namespace ferry
