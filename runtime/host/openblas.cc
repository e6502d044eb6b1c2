#include "ferry/runtime/host/openblas.h"

#include "ferry/support/shared_library.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

absl::StatusOr<OpenBlas> Load() {
  FERRY_ASSIGN_OR_RETURN(SharedLibrary library,
                         SharedLibrary::Open("OpenBLAS", {"libopenblas.so.0", "libopenblas.so"}));
  OpenBlas blas{};
  int i = 0;
  for (const char* prefix : {"s", "d", "c", "z"}) {
    library.Require(Cat(prefix, "gemm_").c_str(), blas.gemm[i]);
    library.Require(Cat(prefix, "trsm_").c_str(), blas.trsm[i]);
    library.Require(Cat(prefix, "potrf_").c_str(), blas.potrf[i]);
    ++i;
  }
  void (*set_thread_count)(int) = nullptr;
  library.Require("openblas_set_num_threads", set_thread_count);
  FERRY_RETURN_IF_ERROR(library.status());
  set_thread_count(1);
  return blas;
}

}  // namespace

absl::StatusOr<const OpenBlas*> OpenBlas::Get() {
  static const auto& loaded = *new absl::StatusOr<OpenBlas>(Load());
  if (!loaded.ok()) return loaded.status();
  return &*loaded;
}

}  // namespace ferry
