#include "ferry/runtime/memory/system_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>

#include "ferry/support/thread_pool.h"

namespace ferry {
namespace {

int64_t PageSize() { return sysconf(_SC_PAGESIZE); }

// Maps a huge page more than it needs, and gives back what lies outside the aligned block.
void* MapHugePages(int64_t bytes) {
  const int64_t size = RoundUp(bytes, PageSize());
  void* mapping = mmap(nullptr, size + kHugePageSize, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<intptr_t>(mapping);
  const int64_t before = RoundUp(address, kHugePageSize) - address;
  std::byte* block = static_cast<std::byte*>(mapping) + before;
  if (before > 0) munmap(mapping, before);
  munmap(block + size, kHugePageSize - before);
  madvise(block, size, MADV_HUGEPAGE);  // Only advice: small pages work too.
  return block;
}

}  // namespace

void* AllocateSystemMemory(int64_t bytes) {
  if (bytes >= kHugePageSize) return MapHugePages(bytes);
  return std::aligned_alloc(kBlockAlignment, RoundUp(bytes, kBlockAlignment));
}

void FreeSystemMemory(void* data, int64_t bytes) {
  if (bytes >= kHugePageSize) {
    munmap(data, bytes);
  } else {
    std::free(data);
  }
}

void TouchPages(void* data, int64_t bytes) {
  auto touch = [data, page = PageSize()](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; at += page) static_cast<volatile char*>(data)[at] = 0;
  };
  ParallelFor(bytes, touch, kHugePageSize);
}

}  // namespace ferry
