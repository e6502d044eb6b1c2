#include "ferry/runtime/library/vendor_solvers.h"

#include <utility>

#include "ferry/support/strings.h"

namespace ferry::vendor {
namespace {

template <typename Function>
void RequireForEachType(SharedLibrary& library, std::string_view prefix, std::string_view name,
                        std::array<Function*, 4>& functions) {
  int i = 0;
  for (const char* letter : {"S", "D", "C", "Z"}) {
    library.Require(Cat(prefix, letter, name).c_str(), functions[i++]);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Session>> Session::Open(Device& device, const LibraryNames& names) {
  FERRY_ASSIGN_OR_RETURN(SharedLibrary library, SharedLibrary::Open(names.title, names.files));
  auto session = std::make_unique<Session>(device, std::move(library));
  const auto symbol = [&](const char* name) { return Cat(names.prefix, name, names.suffix); };
  Create* create = nullptr;
  Destroy* destroy = nullptr;
  session->library_.Require(symbol("Create").c_str(), create);
  session->library_.Require(symbol("Destroy").c_str(), destroy);
  session->library_.Require(symbol("SetStream").c_str(), session->set_stream_);
  FERRY_RETURN_IF_ERROR(session->library_.status());
  FERRY_RETURN_IF_ERROR(device.MakeCurrent());
  FERRY_ASSIGN_OR_RETURN(session->handle_, CreateHandle(device, symbol("Create"), create, destroy));
  return session;
}

absl::Status Session::On(Stream& stream, absl::FunctionRef<absl::Status(Handle)> enqueue) {
  const std::scoped_lock lock(mutex_);
  FERRY_RETURN_IF_ERROR(device_.MakeCurrent());
  FERRY_RETURN_IF_ERROR(
      Check(set_stream_(handle_.get(), stream.native_handle()), "setting a library's stream"));
  return enqueue(handle_.get());
}

absl::Status VendorSolvers::LoadBlas(const LibraryNames& names) {
  FERRY_ASSIGN_OR_RETURN(blas_, Session::Open(device_, names));
  RequireForEachType(blas_->library(), names.prefix, Cat("trsm", names.suffix), trsm_);
  RequireForEachType(blas_->library(), names.prefix, "trsmBatched", trsm_batched_);
  return blas_->library().status();
}

absl::Status VendorSolvers::Solve(Stream& stream, const TriangularSolveDescriptor& solve,
                                  DeviceMemory a, DeviceMemory b) {
  FERRY_ASSIGN_OR_RETURN(const int type, BlasTypeIndex(solve.type));
  return blas_->On(stream, [&](Handle handle) {
    const auto call = [&](auto* trsm, auto... batch) {
      const auto m = static_cast<int>(solve.m);
      return trsm(handle, constants_.side[solve.left_side], constants_.triangle[solve.lower],
                  constants_.operation[int{solve.transpose} + int{solve.conjugate}],
                  constants_.diagonal[solve.unit_diagonal], m, static_cast<int>(solve.n),
                  BlasOne(solve.type), a.data, static_cast<int>(solve.order()), b.data, m,
                  batch...);
    };
    return solve.batch == 1
               ? Check(call(trsm_[type]), "trsm")
               : Check(call(trsm_batched_[type], static_cast<int>(solve.batch)), "batched trsm");
  });
}

absl::Status VendorSolvers::PrepareCholesky() {
  const std::scoped_lock lock(lapack_mutex_);
  if (lapack_ == nullptr) {
    FERRY_ASSIGN_OR_RETURN(lapack_, Session::Open(device_, lapack_names_));
    const std::string_view prefix = lapack_names_.prefix;
    RequireForEachType(lapack_->library(), prefix, "potrf_bufferSize", potrf_work_size_);
    RequireForEachType(lapack_->library(), prefix, "potrf", potrf_);
    RequireForEachType(lapack_->library(), prefix, "potrfBatched", potrf_batched_);
  }
  return lapack_->library().status();
}

absl::Status VendorSolvers::Factor(Stream& stream, const CholeskyDescriptor& cholesky,
                                   DeviceMemory a, DeviceMemory statuses) {
  FERRY_ASSIGN_OR_RETURN(const int type, BlasTypeIndex(cholesky.type));
  FERRY_RETURN_IF_ERROR(PrepareCholesky());
  const int triangle = constants_.triangle[cholesky.lower];
  const auto n = static_cast<int>(cholesky.n);
  return lapack_->On(stream, [&](Handle handle) {
    if (cholesky.batch > 1) {
      return Check(potrf_batched_[type](handle, triangle, n, a.data, n, statuses.data,
                                        static_cast<int>(cholesky.batch)),
                   "batched potrf");
    }
    int elements = 0;
    FERRY_RETURN_IF_ERROR(
        Check(potrf_work_size_[type](handle, triangle, n, a.data, n, &elements), "sizing potrf"));
    return WithWorkArea(stream, int64_t{elements} * ByteWidth(cholesky.type), [&](void* work) {
      return Check(potrf_[type](handle, triangle, n, a.data, n, work, elements, statuses.data),
                   "potrf");
    });
  });
}

}  // namespace ferry::vendor
