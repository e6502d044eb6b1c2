#include "ferry/codegen/backends/simt_runtime.h"

#include <algorithm>
#include <array>
#include <coroutine>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "ferry/codegen/kernel_compiler.h"
#include "ferry/support/math.h"
#include "ferry/support/status.h"

namespace ferry {
namespace {

struct alignas(kKernelAlignment) Chunk {
  std::array<uint64_t, 2> words;
};

// As floats these are NaNs, and as indices far out of bounds.
constexpr Chunk kPoison = {{0x7ffc7ffc7ffc7ffc, 0x7ffc7ffc7ffc7ffc}};

// A thread that has to wait suspends, as a coroutine whose state is `frame`.
struct Thread {
  enum class State : uint8_t { kDone, kAtBarrier, kAtShuffle };

  void Resume() {
    state = State::kDone;
    std::coroutine_handle<>::from_address(frame).resume();
  }

  State state = State::kDone;
  int32_t site = 0;  // Which of the kernel's barriers and shuffles it waits at.
  int32_t offered = 0;
  int32_t source_lane = 0;
  int32_t received = 0;
  void* frame = nullptr;  // In `storage`.
  std::vector<std::byte> storage;
};

using ThreadFunction = void (*)(void* const* arguments, Thread* self, int64_t block, int64_t thread,
                                void* shared_memory);

// A GPU would hang, or give garbage, if they did not. Only a wrong emitter can cause that.
Thread::State CommonState(std::span<const Thread> threads) {
  const Thread& first = threads.front();
  const bool threads_wait_together = std::ranges::all_of(threads, [&](const Thread& thread) {
    return thread.state == first.state &&
           (thread.state == Thread::State::kDone || thread.site == first.site);
  });
  FERRY_CHECK(threads_wait_together);
  return first.state;
}

void RunShuffles(std::span<Thread> warp, int64_t warp_size) {
  while (CommonState(warp) == Thread::State::kAtShuffle) {
    FERRY_CHECK(std::ssize(warp) == warp_size);
    for (Thread& lane : warp) lane.received = warp[lane.source_lane & (warp_size - 1)].offered;
    for (Thread& lane : warp) lane.Resume();
  }
}

// Each warp runs all the way to a barrier before the next one starts, which exposes a missing one.
void RunToBarrier(std::span<Thread> threads, int64_t warp_size, auto advance) {
  for (int64_t first = 0; first < std::ssize(threads); first += warp_size) {
    const auto warp = threads.subspan(first, std::min(warp_size, std::ssize(threads) - first));
    for (Thread& lane : warp) advance(lane);
    RunShuffles(warp, warp_size);
  }
}

void Run(ThreadFunction start, void* const* arguments, int64_t begin, int64_t end,
         int64_t thread_count, int64_t warp_size, int64_t shared_bytes) {
  std::vector<Thread> threads(thread_count);
  std::vector<Chunk> shared_memory;
  for (int64_t block = begin; block < end; ++block) {
    shared_memory.assign(CeilDiv(shared_bytes, sizeof(Chunk)), kPoison);
    RunToBarrier(threads, warp_size, [&](Thread& thread) {
      start(arguments, &thread, block, &thread - threads.data(), shared_memory.data());
    });
    while (CommonState(threads) == Thread::State::kAtBarrier) {
      RunToBarrier(threads, warp_size, [](Thread& thread) { thread.Resume(); });
    }
  }
}

void* AllocateFrame(Thread* self, int64_t bytes, int64_t alignment) {
  size_t space = bytes + alignment;
  self->storage.resize(space);
  self->frame = self->storage.data();
  return std::align(alignment, bytes, self->frame, space);
}

void ReachBarrier(Thread* self, int32_t site) {
  self->state = Thread::State::kAtBarrier;
  self->site = site;
}

void ReachShuffle(Thread* self, int32_t site, int32_t value, int32_t source_lane) {
  self->state = Thread::State::kAtShuffle;
  self->site = site;
  self->offered = value;
  self->source_lane = source_lane;
}

int32_t ShuffleResult(const Thread* self) { return self->received; }

void CheckAlignment(const void* address, uint64_t alignment) {
  const bool kernel_access_is_aligned = reinterpret_cast<uintptr_t>(address) % alignment == 0;
  FERRY_CHECK(kernel_access_is_aligned);
}

}  // namespace

absl::Span<const RuntimeSymbol> SimtRuntimeSymbols() {
  static const auto kSymbols = std::to_array<RuntimeSymbol>({
      {kSimtRun, reinterpret_cast<const void*>(Run)},
      {kSimtAllocateFrame, reinterpret_cast<const void*>(AllocateFrame)},
      {kSimtReachBarrier, reinterpret_cast<const void*>(ReachBarrier)},
      {kSimtReachShuffle, reinterpret_cast<const void*>(ReachShuffle)},
      {kSimtShuffleResult, reinterpret_cast<const void*>(ShuffleResult)},
      {kSimtCheckAlignment, reinterpret_cast<const void*>(CheckAlignment)},
  });
  return kSymbols;
}

}  // namespace ferry
