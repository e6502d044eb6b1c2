#include "ferry/runtime/host/openblas.h"

#include <cstdlib>
#include <string_view>

#include "ferry/support/shared_library.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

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

absl::StatusOr<OpenBlas> Load() {
  FERRY_ASSIGN_OR_RETURN(SharedLibrary library,
                         SharedLibrary::Open("OpenBLAS", {"libopenblas.so.0", "libopenblas.so"}));
  OpenBlas blas{};
  int i = 0;
  for (const char* prefix : {"s", "d", "c", "z"}) {
    library.Require(Cat(prefix, "gemm_").c_str(), blas.gemm[i]);
    library.Require(Cat(prefix, "trsm_").c_str(), blas.trsm[i]);
    library.Require(Cat(prefix, "potrf_").c_str(), blas.potrf[i]);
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
  return blas;
}

}  // namespace

absl::StatusOr<const OpenBlas*> OpenBlas::Get() {
  static const auto& loaded = *new absl::StatusOr<OpenBlas>(Load());
  if (!loaded.ok()) return loaded.status();
  return &*loaded;
}

absl::StatusOr<OpenBlas::Routine*> OpenBlas::Lapack(LapackRoutine routine, int type) {
  FERRY_ASSIGN_OR_RETURN(const OpenBlas* blas, Get());
  if (Routine* found = blas->lapack.at(static_cast<size_t>(routine))[type]) return found;
  return absl::NotFoundError(Cat("OpenBLAS lacks LAPACK's ", LapackName(routine, type >= 2)));
}

}  // namespace ferry
