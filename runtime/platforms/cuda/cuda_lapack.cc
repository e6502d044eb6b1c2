#include "ferry/runtime/platforms/cuda/cuda_lapack.h"

#include <array>

#include "ferry/runtime/library/vendor_solvers.h"
#include "ferry/runtime/platforms/cuda/cuda_libraries.h"
#include "ferry/support/math.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using enum LapackRoutine;
using vendor::Check;
using vendor::Handle;

class Cusolver {
 public:
  static absl::StatusOr<std::unique_ptr<Cusolver>> Create(Device& device) {
    auto made = std::make_unique<Cusolver>();
    const vendor::LibraryNames names = NamesOf(CudaLibrary::kSolver, device.description());
    FERRY_ASSIGN_OR_RETURN(made->session_, vendor::Session::Open(device, names));
    SharedLibrary& library = made->session_->library();
    for (int type = 0; type < 4; ++type) {
      const auto require = [&](LapackRoutine routine, auto& size, auto& run) {
        const std::string name = Cat(names.prefix, std::string(1, "SDCZ"[type]),
                                     LapackName(routine, /*is_complex=*/type >= 2));
        library.Require(Cat(name, "_bufferSize").c_str(), size);
        library.Require(name.c_str(), run);
      };
      vendor::CusolverRoutines& api = made->routines_[type];
      require(kGetrf, api.getrf_size, api.getrf);
      require(kGeqrf, api.geqrf_size, api.geqrf);
      require(kOrgqr, api.orgqr_size, api.orgqr);
      require(kSyevd, api.syevd_size, api.syevd);
      require(kGesvd, api.gesvd_size, api.gesvd);
    }
    FERRY_RETURN_IF_ERROR(library.status());
    return made;
  }

  vendor::Session& session() { return *session_; }
  const vendor::CusolverRoutines& routines(int type) const { return routines_[type]; }

 private:
  std::unique_ptr<vendor::Session> session_;
  std::array<vendor::CusolverRoutines, 4> routines_{};
};

class Batch {
 public:
  Batch(const vendor::CusolverRoutines& api, const LapackDescriptor& call,
        absl::Span<const DeviceMemory> operands, absl::Span<const DeviceMemory> results)
      : api_(api),
        call_(call),
        operands_(operands),
        results_(results),
        m_(static_cast<int>(call.m)),
        n_(static_cast<int>(call.n)),
        k_(static_cast<int>(call.reflectors)),
        wants_vectors_(call.vectors == 'V'),
        triangle_(vendor::kCublas.triangle[call.triangle == 'L']) {}

  absl::Status Enqueue(Stream& stream, Handle handle) {
    const std::string_view name = LapackName(call_.routine, IsComplex(call_.type));
    FERRY_RETURN_IF_ERROR(Check(AskForSize(handle), Cat("sizing ", name)));
    if (call_.vectors == 'N' && (call_.routine == kGesdd || call_.routine == kGesvd)) {
      FERRY_RETURN_IF_ERROR(stream.Fill(results_[2], 0));
      FERRY_RETURN_IF_ERROR(stream.Fill(results_[3], 0));
    }
    // After the work area comes room for a status, or a superdiagonal, that has no result.
    const int64_t width = ByteWidth(call_.type);
    const int64_t work_bytes = RoundUp(elements_ * width, 256);
    return vendor::WithWorkArea(stream, work_bytes + call_.n * width, [&](void* work) {
      void* spare = static_cast<std::byte*>(work) + work_bytes;
      for (member_ = 0; member_ < call_.batch; ++member_) {
        FERRY_RETURN_IF_ERROR(Check(Run(handle, work, spare), name));
      }
      return absl::OkStatus();
    });
  }

 private:
  void* Member(const DeviceMemory& all) const {
    return static_cast<std::byte*>(all.data) + all.size / call_.batch * member_;
  }
  void* Out(int result) const { return Member(results_[result]); }

  vendor::Code AskForSize(Handle handle) {
    switch (call_.routine) {
      case kGetrf:
        return api_.getrf_size(handle, m_, n_, Out(0), m_, &elements_);
      case kGeqrf:
        return api_.geqrf_size(handle, m_, n_, Out(0), m_, &elements_);
      case kOrgqr:
        return api_.orgqr_size(handle, m_, n_, k_, Out(0), m_, Member(operands_[1]), &elements_);
      case kSyevd:
        return api_.syevd_size(handle, wants_vectors_, triangle_, n_, Out(0), n_, Out(1),
                               &elements_);
      default:
        return api_.gesvd_size(handle, m_, n_, &elements_);
    }
  }

  vendor::Code Run(Handle handle, void* work, void* spare) const {
    const auto job = static_cast<signed char>(call_.vectors);
    switch (call_.routine) {
      case kGetrf:
        return api_.getrf(handle, m_, n_, Out(0), m_, work, Out(1), Out(2));
      case kGeqrf:
        return api_.geqrf(handle, m_, n_, Out(0), m_, Out(1), work, elements_, spare);
      case kOrgqr:
        return api_.orgqr(handle, m_, n_, k_, Out(0), m_, Member(operands_[1]), work, elements_,
                          spare);
      case kSyevd:
        return api_.syevd(handle, wants_vectors_, triangle_, n_, Out(0), n_, Out(1), work,
                          elements_, Out(2));
      default:
        return api_.gesvd(handle, job, job, m_, n_, Out(0), m_, Out(1), Out(2), m_, Out(3), n_,
                          work, elements_, spare, Out(4));
    }
  }

  const vendor::CusolverRoutines& api_;
  const LapackDescriptor& call_;
  absl::Span<const DeviceMemory> operands_;
  absl::Span<const DeviceMemory> results_;
  const int m_, n_, k_, wants_vectors_, triangle_;
  int elements_ = 0;
  int64_t member_ = 0;
};

}  // namespace

bool CusolverTakes(const LapackDescriptor& call) {
  if (call.batch == 0 || call.m == 0 || call.n == 0) return false;
  if (call.routine == kGesdd || call.routine == kGesvd) return call.m >= call.n;
  if (call.routine == kOrgqr) return call.reflectors > 0;
  return call.routine == kGetrf || call.routine == kGeqrf || call.routine == kSyevd;
}

absl::Status PrepareCusolver(Device& device) { return device.State<Cusolver>().status(); }

absl::Status RunCusolver(Stream& stream, const LapackDescriptor& call,
                         absl::Span<const DeviceMemory> operands,
                         absl::Span<const DeviceMemory> results) {
  FERRY_ASSIGN_OR_RETURN(const int type, BlasTypeIndex(call.type));
  FERRY_ASSIGN_OR_RETURN(Cusolver * library, stream.device().State<Cusolver>());
  Batch batch(library->routines(type), call, operands, results);
  return library->session().On(stream,
                               [&](Handle handle) { return batch.Enqueue(stream, handle); });
}

}  // namespace ferry
