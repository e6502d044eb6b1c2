// OpenBLAS, loaded at run time and set to one thread: Ferry's own pool does the splitting.
#pragma once

#include <array>
#include <cstddef>

#include "absl/status/statusor.h"
#include "ferry/ir/lapack_descriptor.h"
#include "ferry/support/shared_library.h"

namespace ferry {

// The Fortran interface, whose signatures are the same for every element type. The trailing
// arguments are the lengths of the character ones. Tables are indexed by BlasTypeIndex.
struct OpenBlas {
  using Gemm = void(const char* op_a, const char* op_b, const int* m, const int* n, const int* k,
                    const void* alpha, const void* a, const int* lda, const void* b, const int* ldb,
                    const void* beta, void* c, const int* ldc, size_t, size_t);
  using Trsm = void(const char* side, const char* triangle, const char* op, const char* diagonal,
                    const int* m, const int* n, const void* alpha, const void* a, const int* lda,
                    void* b, const int* ldb, size_t, size_t, size_t, size_t);
  using Potrf = void(const char* triangle, const int* n, void* a, const int* lda, int* status,
                     size_t);

  using Routine = void();  // To be cast to its signature.

  // OpenBLAS has a fixed number of work areas: it crashes when more callers want one, and waits for
  // ever when it cannot map one. So they are mapped when it is loaded, and callers take turns. The
  // gemm, trsm and potrf below do that themselves; a caller of a Routine holds one of these.
  class Turn {
   public:
    Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();
  };

  static absl::StatusOr<SharedLibrary> OpenLibrary();

  static absl::StatusOr<const OpenBlas*> Get();
  // Fails if this OpenBLAS was built without LAPACK.
  static absl::StatusOr<Routine*> Lapack(LapackRoutine routine, int type);

  std::array<Gemm*, 4> gemm;
  std::array<Trsm*, 4> trsm;
  std::array<Potrf*, 4> potrf;
  std::array<std::array<Routine*, 4>, kLapackRoutineCount> lapack;
};

}  // namespace ferry
