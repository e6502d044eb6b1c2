#include "ferry/runtime/platforms/host/gloo/gloo_communicator.h"

#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/broadcast.h>
#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <stdexcept>
#include <utility>
#include <vector>

#include "ferry/runtime/platforms/host/gloo/reduce_elements.h"
#include "ferry/support/math.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using Kind = CollectiveDescriptor::Kind;

// All members have arrived when Gloo begins to connect them.
constexpr std::chrono::seconds kConnectTimeout(6);
// The job's own timeout ends a wait, and can tell whose fault it is.
constexpr std::chrono::hours kNoTimeout(24 * 365);
// Of the two buffers that a reduce-scatter passes through.
constexpr int64_t kScatterBytes = kMiB;

// Gloo writes to its sockets in a way that raises SIGPIPE once a peer is gone. Threads that start
// within the scope keep its mask.
class NoBrokenPipeSignal {
 public:
  NoBrokenPipeSignal() {
    sigemptyset(&signal_);
    sigaddset(&signal_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signal_, &earlier_);
  }
  NoBrokenPipeSignal(const NoBrokenPipeSignal&) = delete;
  NoBrokenPipeSignal& operator=(const NoBrokenPipeSignal&) = delete;
  ~NoBrokenPipeSignal() {
    const timespec at_once = {};
    sigtimedwait(&signal_, nullptr, &at_once);
    pthread_sigmask(SIG_SETMASK, &earlier_, nullptr);
  }

 private:
  sigset_t signal_, earlier_;
};

absl::Status Calling(absl::FunctionRef<void()> gloo) try {
  const NoBrokenPipeSignal quiet;
  gloo();
  return absl::OkStatus();
} catch (const std::exception& error) {
  return absl::UnavailableError(Cat("Gloo failed: ", error.what()));
}

class MeetingStore final : public gloo::rendezvous::Store {
 public:
  explicit MeetingStore(const Meeting& meeting) : meeting_(meeting) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    Raise(meeting_.post(key, std::string(data.begin(), data.end())));
  }
  std::vector<char> get(const std::string& key) override {
    const absl::StatusOr<std::string> value = meeting_.await(key);
    Raise(value.status());
    return {value->begin(), value->end()};
  }
  using Store::wait;
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }

 private:
  static void Raise(const absl::Status& status) {
    if (!status.ok()) throw std::runtime_error(std::string(status.message()));
  }

  const Meeting& meeting_;
};

// Members that have come to different collectives then wait, where they would mix up their bytes.
uint32_t TagOf(const Exchange& it) {
  constexpr int64_t kPrime = 257;
  int64_t tag = it.input.size;
  for (const int part :
       {static_cast<int>(it.kind), static_cast<int>(it.type), static_cast<int>(it.reduction)}) {
    tag = static_cast<uint32_t>(tag) * kPrime + part;
  }
  return static_cast<uint32_t>(tag);
}

template <typename Options>
void SetUp(Options& options, const Exchange& it, DeviceMemory input, DeviceMemory output) {
  options.setInput(static_cast<char*>(input.data), input.size);
  options.setOutput(static_cast<char*>(output.data), output.size);
  options.setTag(TagOf(it));
}

class GlooCommunicator final : public Communicator {
 public:
  GlooCommunicator(std::shared_ptr<gloo::Context> context, const Meeting& meeting)
      : context_(std::move(context)), on_failure_(meeting.on_failure) {}

  absl::Status Enqueue(const Exchange& exchange, Stream& stream) override {
    return stream.RunOnCpu([this, exchange] {
      absl::Status status = Calling([&] { Run(exchange); });
      if (!status.ok()) on_failure_(status);
      return status;
    });
  }

  // Closing the connections would not wake a thread that waits on them, but a timeout does both.
  void Abort() override {
    Calling([&] {
      context_->createUnboundBuffer(nullptr, 0)->waitRecv(std::chrono::milliseconds(0));
    }).IgnoreError();
  }

 private:
  void Run(const Exchange& it) {
    switch (it.kind) {
      case Kind::kAllReduce:
        return AllReduce(it);
      case Kind::kReduceScatter:
        return ReduceScatter(it);
      case Kind::kAllGather: {
        gloo::AllgatherOptions options(context_);
        SetUp(options, it, it.input, it.output);
        return gloo::allgather(options);
      }
      case Kind::kAllToAll:
        return AllToAll(it, it.input, it.output);
      case Kind::kBroadcast:
        return Broadcast(it);
      default:
        return Permute(it);
    }
  }

  void AllReduce(const Exchange& it) {
    gloo::AllreduceOptions options(context_);
    const auto set_arrays = [&]<typename Word>(Word /*of the elements' width*/) {
      options.setInput(static_cast<Word*>(it.input.data), it.input.size / sizeof(Word));
      options.setOutput(static_cast<Word*>(it.output.data), it.output.size / sizeof(Word));
    };
    const int width = ByteWidth(it.type);
    if (width == 1) set_arrays(uint8_t());
    if (width == 2) set_arrays(uint16_t());
    if (width == 4) set_arrays(uint32_t());
    if (width == 8) set_arrays(uint64_t());
    options.setTag(TagOf(it));
    options.setReduceFunction([&](void* out, const void* a, const void* b, size_t count) {
      ReduceElements(it.reduction, it.type, out, a, b, static_cast<int64_t>(count));
    });
    gloo::allreduce(options);
  }

  void AllToAll(const Exchange& it, DeviceMemory input, DeviceMemory output) {
    gloo::AlltoallOptions options(context_);
    SetUp(options, it, input, output);
    gloo::alltoall(options);
  }

  // Gloo's own takes only some types, and buffers that are bound for good.
  void ReduceScatter(const Exchange& it) {
    const int members = context_->size;
    const int64_t piece = RoundUp(CeilDiv(kScatterBytes, members), sizeof(uint64_t));
    sent_.resize(piece * members);
    received_.resize(piece * members);
    const auto* input = static_cast<const std::byte*>(it.input.data);
    for (int64_t done = 0; done < it.output.size; done += piece) {
      const int64_t bytes = std::min(piece, it.output.size - done);
      for (int i = 0; i < members; ++i) {
        std::memcpy(&sent_[i * bytes], input + i * it.output.size + done, bytes);
      }
      AllToAll(it, {sent_.data(), members * bytes}, {received_.data(), members * bytes});
      void* total = it.output.Part(done, bytes).data;
      std::memcpy(total, received_.data(), bytes);
      for (int i = 1; i < members; ++i) {
        ReduceElements(it.reduction, it.type, total, total, &received_[i * bytes],
                       bytes / ByteWidth(it.type));
      }
    }
  }

  void Broadcast(const Exchange& it) {
    if (context_->rank == 0) std::memcpy(it.output.data, it.input.data, it.input.size);
    gloo::BroadcastOptions options(context_);
    options.setOutput(static_cast<char*>(it.output.data), it.output.size);
    options.setRoot(0);
    options.setTag(TagOf(it));
    gloo::broadcast(options);
  }

  void Permute(const Exchange& it) {
    const auto sent = context_->createUnboundBuffer(it.input.data, it.input.size);
    const auto received = context_->createUnboundBuffer(it.output.data, it.output.size);
    if (it.source) received->recv(*it.source, TagOf(it));
    if (it.target) sent->send(*it.target, TagOf(it));
    if (it.source) received->waitRecv(kNoTimeout);
    if (it.target) sent->waitSend(kNoTimeout);
  }

  const std::shared_ptr<gloo::Context> context_;
  const std::function<void(const absl::Status&)> on_failure_;
  std::vector<std::byte> sent_, received_;
};

absl::StatusOr<std::unique_ptr<Communicator>> Connect(const Meeting& meeting) {
  // Gloo's waits for a connection cannot be cut short, so none begins before all are here.
  FERRY_RETURN_IF_ERROR(meeting.post(Cat("here/", meeting.member), "yes"));
  for (int i = 0; i < meeting.size; ++i)
    FERRY_RETURN_IF_ERROR(meeting.await(Cat("here/", i)).status());
  auto context = std::make_shared<gloo::rendezvous::Context>(meeting.member, meeting.size);
  FERRY_RETURN_IF_ERROR(Calling([&] {
    gloo::transport::tcp::attr place;
    place.iface = meeting.interface;
    std::shared_ptr<gloo::transport::Device> transport = gloo::transport::tcp::CreateDevice(place);
    MeetingStore store(meeting);
    context->setTimeout(kConnectTimeout);
    context->connectFullMesh(store, transport);
    context->setTimeout(kNoTimeout);
  }));
  return std::make_unique<GlooCommunicator>(std::move(context), meeting);
}

}  // namespace
}  // namespace ferry

void ferry_connect_with_gloo(const ferry::Meeting& meeting,
                             absl::StatusOr<std::unique_ptr<ferry::Communicator>>& made) {
  made = ferry::Connect(meeting);
}
