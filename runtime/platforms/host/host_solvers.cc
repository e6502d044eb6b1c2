// Triangular solves and Cholesky factorisations on the CPU, through OpenBLAS.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "ferry/runtime/platforms/host/host_libraries.h"
#include "ferry/runtime/platforms/host/openblas.h"
#include "ferry/support/math.h"
#include "ferry/support/thread_pool.h"

namespace ferry {
namespace {

// Fewer right-hand sides do not repay packing A once more.
constexpr int64_t kMinPanelWidth = 64;

std::byte* MatrixAt(DeviceMemory argument, int64_t batch, int64_t i) {
  return batch == 1 ? static_cast<std::byte*>(argument.data)
                    : static_cast<std::byte**>(argument.data)[i];
}

// Right-hand sides are independent, so a small batch is shared out in panels of them.
void SolveOnPool(OpenBlas::Trsm* trsm, const TriangularSolveDescriptor& solve, DeviceMemory a,
                 DeviceMemory b) {
  const int64_t sides = solve.left_side ? solve.n : solve.m;
  const int64_t width =
      RoundUp(CeilDiv(sides, CeilDiv(UsableCoreCount(), solve.batch)), kMinPanelWidth);
  const int64_t panels = CeilDiv(sides, width);
  const int64_t side_bytes = (solve.left_side ? solve.m : 1) * ByteWidth(solve.type);
  const auto order = static_cast<int>(solve.order());
  const auto ldb = static_cast<int>(solve.m);
  const char op = "NTC"[int{solve.transpose} + int{solve.conjugate}];
  ParallelFor(solve.batch * panels, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % panels * width;
      const auto count = static_cast<int>(std::min(width, sides - first));
      trsm(solve.left_side ? "L" : "R", solve.lower ? "L" : "U", &op,
           solve.unit_diagonal ? "U" : "N", solve.left_side ? &order : &count,
           solve.left_side ? &count : &order, BlasOne(solve.type),
           MatrixAt(a, solve.batch, task / panels), &order,
           MatrixAt(b, solve.batch, task / panels) + first * side_bytes, &ldb, 1, 1, 1, 1);
    }
  });
}

class HostSolvers final : public SolverLibrary {
 public:
  static absl::StatusOr<std::unique_ptr<HostSolvers>> Create(Device& /*device*/) {
    FERRY_ASSIGN_OR_RETURN(const OpenBlas* blas, OpenBlas::Get());
    return std::make_unique<HostSolvers>(*blas);
  }
  explicit HostSolvers(const OpenBlas& blas) : blas_(blas) {}

  absl::Status Solve(Stream& stream, const TriangularSolveDescriptor& solve, DeviceMemory a,
                     DeviceMemory b) override {
    FERRY_ASSIGN_OR_RETURN(const int type, BlasTypeIndex(solve.type));
    return stream.RunOnCpu([trsm = blas_.trsm[type], solve, a, b] {
      SolveOnPool(trsm, solve, a, b);
      return absl::OkStatus();
    });
  }

  absl::Status Factor(Stream& stream, const CholeskyDescriptor& cholesky, DeviceMemory a,
                      DeviceMemory statuses) override {
    FERRY_ASSIGN_OR_RETURN(const int type, BlasTypeIndex(cholesky.type));
    return stream.RunOnCpu([potrf = blas_.potrf[type], cholesky, a, statuses] {
      const auto n = static_cast<int>(cholesky.n);
      ParallelFor(cholesky.batch, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          potrf(cholesky.lower ? "L" : "U", &n, MatrixAt(a, cholesky.batch, i), &n,
                static_cast<int*>(statuses.data) + i, 1);
        }
      });
      return absl::OkStatus();
    });
  }

 private:
  const OpenBlas& blas_;
};

}  // namespace

absl::StatusOr<SolverLibrary*> HostSolverLibrary(Device& device) {
  return device.State<HostSolvers>();
}

}  // namespace ferry
