// Solves and factorisations through cuBLAS and cuSOLVER, or through AMD's copies of them.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <string_view>

#include "absl/types/span.h"
#include "ferry/runtime/library/libraries.h"
#include "ferry/runtime/library/vendor_handle.h"
#include "ferry/support/shared_library.h"

namespace ferry::vendor {

struct LibraryNames {
  std::string_view title;
  absl::Span<const std::string_view> files;
  std::string_view prefix;  // Of every function.
  std::string_view suffix;  // Of those that have a second version.
};

// A loaded library and its one handle, which is bound to one stream at a time.
class Session {
 public:
  static absl::StatusOr<std::unique_ptr<Session>> Open(Device& device, const LibraryNames& names);
  Session(Device& device, SharedLibrary library) : device_(device), library_(std::move(library)) {}

  SharedLibrary& library() { return library_; }

  // Calls `enqueue` with the handle bound to `stream` and the device current.
  absl::Status On(Stream& stream, absl::FunctionRef<absl::Status(Handle)> enqueue);

 private:
  Device& device_;
  SharedLibrary library_;
  SetStream* set_stream_ = nullptr;
  OwnedHandle handle_;
  std::mutex mutex_;
};

class VendorSolvers : public SolverLibrary {
 public:
  VendorSolvers(Device& device, const BlasConstants& constants, const LibraryNames& lapack)
      : device_(device), constants_(constants), lapack_names_(lapack) {}

  absl::Status LoadBlas(const LibraryNames& names);
  absl::Status Solve(Stream& stream, const TriangularSolveDescriptor& solve, DeviceMemory a,
                     DeviceMemory b) override;

  // The second library is large, and only a factorisation needs it.
  absl::Status PrepareCholesky() override;
  absl::Status Factor(Stream& stream, const CholeskyDescriptor& cholesky, DeviceMemory a,
                      DeviceMemory statuses) override;

 private:
  Device& device_;
  const BlasConstants& constants_;
  std::unique_ptr<Session> blas_;
  std::array<Trsm*, 4> trsm_{};
  std::array<TrsmBatched*, 4> trsm_batched_{};

  LibraryNames lapack_names_;
  std::mutex lapack_mutex_;
  std::unique_ptr<Session> lapack_;
  std::array<PotrfWorkSize*, 4> potrf_work_size_{};
  std::array<Potrf*, 4> potrf_{};
  std::array<PotrfBatched*, 4> potrf_batched_{};
};

}  // namespace ferry::vendor
