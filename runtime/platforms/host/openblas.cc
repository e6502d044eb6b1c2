#include "ferry/runtime/platforms/host/openblas.h"

#include <semaphore.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "ferry/support/byte_size.h"
#include "ferry/support/math.h"
#include "ferry/support/physical_memory.h"
#include "ferry/support/shared_library.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"
#include "ferry/support/thread_pool.h"

namespace ferry {
namespace {

// On a processor newer than itself, OpenBLAS falls back to kernels for SSE3, at a fraction of the
// speed. The environment is its only means of choosing others.
void ChooseKernelsForUnknownProcessor(const SharedLibrary& library) {
  constexpr const char* kVariable = "OPENBLAS_CORETYPE";
  auto* core_name = library.Find<const char*()>("openblas_get_corename");
  auto* forget = library.Find<void()>("gotoblas_dynamic_quit");
  auto* choose = library.Find<void()>("gotoblas_dynamic_init");
  if (core_name == nullptr || forget == nullptr || choose == nullptr ||
      std::string_view(core_name()) != "Prescott" || !__builtin_cpu_supports("avx2")) {
    return;
  }
  const char* kernels = __builtin_cpu_supports("avx512vl") ? "SkylakeX" : "Haswell";
  // NOLINTBEGIN(concurrency-mt-unsafe)
  if (std::getenv(kVariable) != nullptr || setenv(kVariable, kernels, 0) != 0) return;
  forget();
  choose();
  unsetenv(kVariable);
  // NOLINTEND(concurrency-mt-unsafe)
}

sem_t free_areas;  // Counts the work areas that no OpenBlas::Turn holds.

absl::Status MapWorkAreas(SharedLibrary& library) {
  constexpr int64_t kAreaBytes = 129 * kMiB;
  const char* (*configuration)() = nullptr;
  library.Require("openblas_get_config", configuration);
  FERRY_RETURN_IF_ERROR(library.status());
  // A build for one thread says no number, and may have no locks.
  constexpr std::string_view kKey = "MAX_THREADS=";
  const std::string_view text = configuration();
  int most = 1;
  if (const size_t at = text.find(kKey); at != std::string_view::npos) {
    std::from_chars(text.data() + at + kKey.size(), text.data() + text.size(), most);
  }
  auto* take = library.Find<void*(int)>("blas_memory_alloc");
  auto* give_back = library.Find<void(void*)>("blas_memory_free");
  std::vector<void*> areas;
  // Under a cap, the first is needed, and further ones must leave the program its share.
  while (std::ssize(areas) < std::min(most, UsableCoreCount()) &&
         HasAddressSpaceFor(areas.empty() ? kAreaBytes : 4 * kAreaBytes)) {
    areas.push_back(take != nullptr && give_back != nullptr ? take(0) : nullptr);
  }
  for (void* area : areas) {
    if (area != nullptr) give_back(area);  // It stays mapped.
  }
  if (areas.empty()) {
    return absl::ResourceExhaustedError(
        Cat("out of memory: there is no room for OpenBLAS's work area of ",
            FormatByteSize(kAreaBytes), "; see ulimit -v"));
  }
  FERRY_CHECK(sem_init(&free_areas, /*pshared=*/0, areas.size()) == 0);
  return absl::OkStatus();
}

template <int kType, typename Function>
struct InTurn;

template <int kType, typename... Parameters>
struct InTurn<kType, void(Parameters...)> {
  static void Call(Parameters... arguments) {
    const OpenBlas::Turn turn;
    function(arguments...);
  }

  static inline void (*function)(Parameters...) = nullptr;
};

template <typename Function>
void RequireInTurn(SharedLibrary& library, const char* name, std::array<Function*, 4>& table) {
  [&]<int... kTypes>(std::integer_sequence<int, kTypes...>) {
    (library.Require(Cat(std::string(1, "sdcz"[kTypes]), name).c_str(),
                     InTurn<kTypes, Function>::function),
     ...);
    table = {InTurn<kTypes, Function>::Call...};
  }(std::make_integer_sequence<int, 4>());
}

absl::StatusOr<OpenBlas> Load() {
  FERRY_ASSIGN_OR_RETURN(SharedLibrary library, OpenBlas::OpenLibrary());
  OpenBlas blas{};
  RequireInTurn(library, "gemm_", blas.gemm);
  RequireInTurn(library, "trsm_", blas.trsm);
  RequireInTurn(library, "potrf_", blas.potrf);
  int i = 0;
  for (const char* prefix : {"s", "d", "c", "z"}) {
    for (int routine = 0; routine < kLapackRoutineCount; ++routine) {
      const std::string_view name = LapackName(static_cast<LapackRoutine>(routine), i >= 2);
      blas.lapack[routine][i] = library.Find<OpenBlas::Routine>(Cat(prefix, name, "_").c_str());
    }
    ++i;
  }
  void (*set_thread_count)(int) = nullptr;
  library.Require("openblas_set_num_threads", set_thread_count);
  FERRY_RETURN_IF_ERROR(library.status());
  set_thread_count(1);
  ChooseKernelsForUnknownProcessor(library);
  FERRY_RETURN_IF_ERROR(MapWorkAreas(library));
  return blas;
}

}  // namespace

OpenBlas::Turn::Turn() {
  while (sem_wait(&free_areas) != 0) FERRY_CHECK(errno == EINTR);
}

OpenBlas::Turn::~Turn() { FERRY_CHECK(sem_post(&free_areas) == 0); }

// Unless told otherwise by then, it starts a thread with a work area for each core as it is loaded.
absl::StatusOr<SharedLibrary> OpenBlas::OpenLibrary() {
  constexpr const char* kVariable = "OPENBLAS_NUM_THREADS";
  // NOLINTBEGIN(concurrency-mt-unsafe)
  const char* given = std::getenv(kVariable);
  const std::optional<std::string> before = given ? std::optional(given) : std::nullopt;
  setenv(kVariable, "1", /*replace=*/1);
  auto library = SharedLibrary::Open("OpenBLAS", {"libopenblas.so.0", "libopenblas.so"});
  before ? setenv(kVariable, before->c_str(), /*replace=*/1) : unsetenv(kVariable);
  // NOLINTEND(concurrency-mt-unsafe)
  return library;
}

absl::StatusOr<const OpenBlas*> OpenBlas::Get() {
  // A failure is not remembered, since the memory that was lacking may be there next time.
  static std::atomic<const OpenBlas*> loaded;
  static std::mutex loading;
  if (const OpenBlas* blas = loaded) return blas;
  const std::scoped_lock lock(loading);
  if (loaded == nullptr) {
    FERRY_ASSIGN_OR_RETURN(const OpenBlas blas, Load());
    loaded = new OpenBlas(blas);
  }
  return loaded.load();
}

absl::StatusOr<OpenBlas::Routine*> OpenBlas::Lapack(LapackRoutine routine, int type) {
  FERRY_ASSIGN_OR_RETURN(const OpenBlas* blas, Get());
  if (Routine* found = blas->lapack.at(static_cast<size_t>(routine))[type]) return found;
  return absl::NotFoundError(Cat("OpenBLAS lacks LAPACK's ", LapackName(routine, type >= 2)));
}

}  // namespace ferry
