#include "test/runtime/platforms/fake_nccl.h"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <tuple>
#include <vector>

namespace ferry {
namespace {

constexpr int kInvalidUsage = 5;
constexpr int kRemoteError = 6;
constexpr int kInt32 = 2;

struct Member {
  char world = 0;
  int rank = 0;
  int size = 0;
  bool is_aborted = false;
  bool is_broken = false;
  int polls_left = 2;  // Until the connection or the call in progress takes effect.
  // The call in progress. Its sends go first.
  Stream* stream = nullptr;
  std::deque<std::function<void()>> work;
};

struct Network {
  std::mutex mutex;
  std::condition_variable changed;
  char worlds = 0;
  std::deque<Member> members;
  std::map<std::tuple<char, int, int>, std::deque<std::vector<char>>> letters;
};

Network& network = *new Network;
thread_local bool is_in_group = false;
thread_local Member* grouped = nullptr;

Member& At(void* handle) { return *static_cast<Member*>(handle); }

void Send(const Member& from, int to, const void* data, size_t bytes) {
  const std::scoped_lock lock(network.mutex);
  const char* first = static_cast<const char*>(data);
  network.letters[{from.world, from.rank, to}].emplace_back(first, first + bytes);
  network.changed.notify_all();
}

void Receive(const Member& to, int from, void* data, size_t bytes) {
  std::unique_lock lock(network.mutex);
  auto& letters = network.letters[{to.world, from, to.rank}];
  network.changed.wait(lock, [&] { return to.is_aborted || !letters.empty(); });
  if (letters.empty()) return;
  FERRY_CHECK(letters.front().size() == bytes);
  std::memcpy(data, letters.front().data(), bytes);
  letters.pop_front();
}

int Begin(void* handle, void* stream, std::function<void(const Member&)> work,
          bool is_send = false) {
  const std::scoped_lock lock(network.mutex);
  Member& self = At(handle);
  if (self.is_aborted || self.polls_left > 0) return kInvalidUsage;
  self.stream = static_cast<Stream*>(stream);
  self.work.insert(is_send ? self.work.begin() : self.work.end(),
                   [&self, work = std::move(work)] { work(self); });
  if (is_in_group) grouped = &self;
  if (!is_in_group) self.polls_left = 2;
  return is_in_group ? 0 : NcclApi::kInProgress;
}

int State(void* handle, int* state) {
  const std::scoped_lock lock(network.mutex);
  Member& self = At(handle);
  if (self.is_aborted) return kInvalidUsage;
  const bool is_complete =
      std::ranges::count(network.members, self.world, &Member::world) == self.size;
  const bool advances = is_complete && self.polls_left > 0;
  if (advances) --self.polls_left;
  if (advances && self.polls_left == 0) {
    for (auto& it : std::exchange(self.work, {})) FERRY_CHECK(self.stream->Call(it).ok());
  }
  *state = self.polls_left > 0 ? NcclApi::kInProgress : 0;
  if (self.is_broken) *state = kRemoteError;
  return 0;
}

// Each member gets the others' elements from `stride` times its rank on.
int Reduce(const void* from, void* to, size_t count, size_t stride, int type, int reduction,
           void* handle, void* stream) {
  if (type != kInt32) return kInvalidUsage;
  return Begin(handle, stream, [=](const Member& self) {
    for (int i = 0; i < self.size; ++i)
      Send(self, i, static_cast<const int*>(from) + i * stride, 4 * count);
    int* total = static_cast<int*>(to);
    std::vector<int> part(count);
    for (int i = 0; i < self.size; ++i) {
      Receive(self, i, i == 0 ? total : part.data(), 4 * count);
      for (size_t k = 0; i > 0 && k < count; ++k) {
        const auto [least, most] = std::minmax({total[k], part[k]});
        total[k] = std::array{least + most, least * most, most, least}.at(reduction);
      }
    }
  });
}

void DefineCollectives(NcclApi& api) {
  api.all_reduce = [](const void* from, void* to, size_t count, int type, int reduction,
                      void* handle, void* stream) {
    return Reduce(from, to, count, 0, type, reduction, handle, stream);
  };
  api.reduce_scatter = [](const void* from, void* to, size_t count, int type, int reduction,
                          void* handle, void* stream) {
    return Reduce(from, to, count, count, type, reduction, handle, stream);
  };
  api.all_gather = [](const void* from, void* to, size_t bytes, int, void* handle, void* stream) {
    return Begin(handle, stream, [=](const Member& self) {
      for (int i = 0; i < self.size; ++i) Send(self, i, from, bytes);
      for (int i = 0; i < self.size; ++i)
        Receive(self, i, static_cast<char*>(to) + i * bytes, bytes);
    });
  };
  api.broadcast = [](const void* from, void* to, size_t bytes, int, int root, void* handle,
                     void* stream) {
    return Begin(handle, stream, [=](const Member& self) {
      for (int i = 0; self.rank == root && i < self.size; ++i) Send(self, i, from, bytes);
      Receive(self, root, to, bytes);
    });
  };
  api.send = [](const void* from, size_t bytes, int, int peer, void* handle, void* stream) {
    return Begin(handle, stream, [=](const Member& self) { Send(self, peer, from, bytes); }, true);
  };
  api.receive = [](void* to, size_t bytes, int, int peer, void* handle, void* stream) {
    return Begin(handle, stream, [=](const Member& self) { Receive(self, peer, to, bytes); });
  };
  api.group_start = [] { return std::exchange(is_in_group, true) ? kInvalidUsage : 0; };
  api.group_end = [] {
    const std::scoped_lock lock(network.mutex);
    if (!std::exchange(is_in_group, false) || grouped == nullptr) return kInvalidUsage;
    std::exchange(grouped, nullptr)->polls_left = 2;
    return NcclApi::kInProgress;
  };
}

}  // namespace

NcclApi FakeNccl() {
  NcclApi api;
  api.unique_id = [](NcclApi::UniqueId* id) {
    const std::scoped_lock lock(network.mutex);
    id->bytes.back() = ++network.worlds;  // Last, to catch an id cut off at a zero byte.
    return 0;
  };
  api.connect = [](void** handle, int size, NcclApi::UniqueId id, int rank, void* config) {
    if (static_cast<NcclApi::Config*>(config)->blocking != 0 || id.bytes.back() == 0)
      return kInvalidUsage;
    const std::scoped_lock lock(network.mutex);
    *handle = &network.members.emplace_back(Member{id.bytes.back(), rank, size});
    return NcclApi::kInProgress;
  };
  api.state = State;
  api.abort = [](void* handle) {
    const std::scoped_lock lock(network.mutex);
    network.changed.notify_all();
    return std::exchange(At(handle).is_aborted, true) ? kInvalidUsage : 0;
  };
  api.error_text = [](int code) { return code == kRemoteError ? "remote error" : "invalid usage"; };
  api.last_error = [](void*) { return ""; };
  DefineCollectives(api);
  return api;
}

void BreakFakeNetwork() {
  const std::scoped_lock lock(network.mutex);
  for (Member& member : network.members) member.is_broken = true;
}

}  // namespace ferry
