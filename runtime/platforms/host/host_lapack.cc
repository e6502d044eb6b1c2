#include "ferry/runtime/platforms/host/host_lapack.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <complex>
#include <limits>
#include <tuple>
#include <type_traits>
#include <vector>

#include "ferry/runtime/library/libraries.h"
#include "ferry/runtime/platforms/host/openblas.h"
#include "ferry/support/strings.h"
#include "ferry/support/thread_pool.h"

namespace ferry {
namespace {

// What LAPACK's own check for NaN gives. Without that check, some routines never return.
constexpr int kNotFinite = -4;

template <typename T>
auto ByReference(T& argument) {
  if constexpr (std::is_pointer_v<T>) {
    return static_cast<const void*>(argument);
  } else {
    static_assert(std::is_same_v<T, int> || std::is_same_v<T, char>);
    return static_cast<const void*>(&argument);
  }
}

template <typename T>
auto LengthIfLetter() {
  if constexpr (std::is_same_v<T, char>) {
    return std::tuple<size_t>(1);
  } else {
    return std::tuple<>();
  }
}

// Fortran takes everything by reference, and then the length of each string.
template <typename... Arguments>
void CallFortran(OpenBlas::Routine* routine, Arguments... arguments) {
  const OpenBlas::Turn turn;
  std::apply([&](auto... all) { reinterpret_cast<void (*)(decltype(all)...)>(routine)(all...); },
             std::tuple_cat(std::tuple(ByReference(arguments)...), LengthIfLetter<Arguments>()...));
}

// One member of the batch at a time. Work areas are kept for the next.
template <typename T>
class Solver {
 public:
  using Real = decltype(std::abs(T()));
  using Complex = std::complex<Real>;
  static constexpr bool kComplex = !std::is_same_v<T, Real>;

  Solver(OpenBlas::Routine* routine, const LapackDescriptor& call)
      : routine_(routine),
        call_(call),
        m_(static_cast<int>(call.m)),
        n_(static_cast<int>(call.n)),
        k_(static_cast<int>(call.reflectors)),
        leading_(std::max(m_, 1)),
        order_(std::max(call.side == 'L' ? m_ : n_, 1)) {}

  bool is_too_large() const { return is_too_large_; }

  void Run(absl::Span<void* const> in, absl::Span<void* const> out) {
    using enum LapackRoutine;
    int ignored = 0;  // These routines report only arguments that are invalid.
    switch (call_.routine) {
      case kGetrf:
        return Call(m_, n_, out[0], leading_, out[1], out[2]);
      case kGeqrf:
        return WithWork([&](T* work, int size) {
          Call(m_, n_, out[0], leading_, out[1], work, size, &ignored);
        });
      case kGeqp3:
        return WithWork([&](T* work, int size) {
          CallWithReals(std::tuple(m_, n_, out[0], leading_, out[1], out[2], work, size),
                        2 * call_.n, &ignored);
        });
      case kOrgqr:
        return WithWork([&](T* work, int size) {
          Call(m_, n_, k_, out[0], leading_, in[1], work, size, &ignored);
        });
      case kOrmqr: {
        // The routine changes the reflectors' diagonal while it works.
        std::vector<T> reflectors = CopyOf(in[0], int64_t{order_} * k_);
        return WithWork([&](T* work, int size) {
          Call(call_.side, call_.operation, m_, n_, k_, reflectors.data(), order_, in[1], out[0],
               leading_, work, size, &ignored);
        });
      }
      case kSyevd:
        return FindHermitianEigenvalues(out);
      case kGesdd:
      case kGesvd:
        return FindSingularValues(out);
      case kGeev:
        return FindEigenvalues(in[0], out);
      case kGees:
        return FindSchurForm(out);
      case kGehrd:
        return WithWork([&](T* work, int size) {
          Call(n_, 1, n_, out[0], leading_, out[1], work, size, out[2]);
        });
      case kSytrd:
        return WithWork([&](T* work, int size) {
          Call(call_.triangle, n_, out[0], leading_, out[1], out[2], out[3], work, size, out[4]);
        });
      case kPotrf:
        return Call(call_.triangle, n_, out[0], leading_, out[1]);
      case kTrsm:
        return Call(call_.side, call_.triangle, call_.operation, call_.diagonal, m_, n_,
                    BlasOne(call_.type), in[0], order_, out[0], leading_);
      case kGtsv:
        return Call(m_, n_, static_cast<T*>(out[0]) + (m_ > 0), out[1], out[2], out[3], leading_,
                    out[4]);
    }
  }

 private:
  template <typename... Arguments>
  void Call(Arguments... arguments) {
    CallFortran(routine_, arguments...);
  }

  // Complex routines take an area of real numbers between the two groups of arguments.
  template <typename... Before, typename... After>
  void CallWithReals(std::tuple<Before...> before, int64_t reals, After... after) {
    const auto call = [&](auto... first) {
      if constexpr (kComplex) {
        reals_.resize(std::max<int64_t>(reals, 1));
        Call(first..., reals_.data(), after...);
      } else {
        Call(first..., after...);
      }
    };
    std::apply(call, before);
  }

  // A size comes back as a float, which may have rounded it down.
  int SizeFrom(Real answer) {
    const double size = std::ceil(std::nextafter(answer, std::numeric_limits<Real>::infinity()));
    is_too_large_ |= size < 0 || size > std::numeric_limits<int>::max();
    return is_too_large_ ? 1 : std::max(static_cast<int>(size), 1);
  }

  // The first time, `call` is asked for its work area's size.
  template <typename Function>
  void WithWork(Function call) {
    if (work_.empty()) {
      T answer = 0;
      call(&answer, -1);
      work_.resize(SizeFrom(std::real(answer)));
    }
    if (!is_too_large_) call(work_.data(), static_cast<int>(work_.size()));
  }

  static std::vector<T> CopyOf(const void* data, int64_t count) {
    const auto* first = static_cast<const T*>(data);
    return first == nullptr ? std::vector<T>() : std::vector<T>(first, first + count);
  }

  bool RejectsNotFinite(const void* matrix, void* status) const {
    const auto* first = static_cast<const Real*>(matrix);
    const bool is_finite = std::all_of(first, first + call_.m * call_.n * (kComplex ? 2 : 1),
                                       [](Real x) { return std::isfinite(x); });
    if (!is_finite) *static_cast<int*>(status) = kNotFinite;
    return !is_finite;
  }

  void FindHermitianEigenvalues(absl::Span<void* const> out) {
    const int integers = 3 + 5 * n_;
    const int reals = SizeFrom(static_cast<Real>(1 + 5 * call_.n + 2 * call_.n * call_.n));
    integers_.resize(integers);
    WithWork([&](T* work, int size) {
      if constexpr (kComplex) {
        reals_.resize(reals);
        Call(call_.vectors, call_.triangle, n_, out[0], leading_, out[1], work, size, reals_.data(),
             reals, integers_.data(), integers, out[2]);
      } else {
        Call(call_.vectors, call_.triangle, n_, out[0], leading_, out[1], work, size,
             integers_.data(), integers, out[2]);
      }
    });
  }

  void FindSingularValues(absl::Span<void* const> out) {
    if (RejectsNotFinite(out[0], out[4])) return;
    const int64_t least = std::min(call_.m, call_.n);
    const int64_t most = std::max(call_.m, call_.n);
    const int rows = std::max(call_.has_square_vectors ? n_ : static_cast<int>(least), 1);
    const char job = call_.vectors;
    integers_.resize(8 * least + 1);
    WithWork([&](T* work, int size) {
      const std::tuple arrays(m_, n_, out[0], leading_, out[1], out[2], leading_, out[3], rows,
                              work, size);
      if (call_.routine == LapackRoutine::kGesvd) {
        CallWithReals(std::tuple_cat(std::tuple(job, job), arrays), 5 * least, out[4]);
        return;
      }
      const int64_t reals =
          least * (job == 'N' ? 7 : std::max(5 * least + 7, 2 * (most + least) + 1));
      CallWithReals(std::tuple_cat(std::tuple(job), arrays), reals, integers_.data(), out[4]);
    });
  }

  void FindEigenvalues(const void* matrix, absl::Span<void* const> out) {
    if (RejectsNotFinite(matrix, out.back())) return;
    std::vector<T> a = CopyOf(matrix, call_.n * call_.n);
    if constexpr (kComplex) {
      WithWork([&](T* work, int size) {
        CallWithReals(std::tuple(call_.left_vectors, call_.vectors, n_, a.data(), leading_, out[0],
                                 out[1], leading_, out[2], leading_, work, size),
                      2 * call_.n, out[3]);
      });
    } else {
      std::vector<T> left(call_.left_vectors == 'V' ? a.size() : 0);
      std::vector<T> right(call_.vectors == 'V' ? a.size() : 0);
      WithWork([&](T* work, int size) {
        Call(call_.left_vectors, call_.vectors, n_, a.data(), leading_, out[0], out[1], left.data(),
             leading_, right.data(), leading_, work, size, out[4]);
      });
      if (is_too_large_ || *static_cast<int*>(out[4]) != 0) return;
      JoinPairs(left, static_cast<const Real*>(out[1]), static_cast<Complex*>(out[2]));
      JoinPairs(right, static_cast<const Real*>(out[1]), static_cast<Complex*>(out[3]));
    }
  }

  // For a conjugate pair of values, LAPACK gives one vector's two parts in adjacent columns.
  void JoinPairs(const std::vector<Real>& packed, const Real* imaginary, Complex* vectors) const {
    const int64_t n = call_.n;
    for (int64_t column = 0; column < n && !packed.empty(); ++column) {
      const bool is_pair = imaginary[column] > 0 && column + 1 < n;
      for (int64_t at = column * n; at < (column + 1) * n; ++at) {
        vectors[at] = Complex(packed[at], is_pair ? packed[at + n] : 0);
        if (is_pair) vectors[at + n] = std::conj(vectors[at]);
      }
      column += is_pair;
    }
  }

  void FindSchurForm(absl::Span<void* const> out) {
    if (RejectsNotFinite(out[0], out.back())) return;
    void* const unused = nullptr;  // What sorting would need.
    WithWork([&](T* work, int size) {
      if constexpr (kComplex) {
        CallWithReals(std::tuple(call_.vectors, 'N', unused, n_, out[0], leading_, out[3], out[2],
                                 out[1], leading_, work, size),
                      call_.n, unused, out[4]);
      } else {
        Call(call_.vectors, 'N', unused, n_, out[0], leading_, out[4], out[2], out[3], out[1],
             leading_, work, size, unused, out[5]);
      }
    });
  }

  OpenBlas::Routine* routine_;
  const LapackDescriptor& call_;
  const int m_, n_, k_, leading_, order_;
  std::vector<T> work_;
  std::vector<Real> reals_;
  std::vector<int> integers_;
  bool is_too_large_ = false;
};

std::vector<void*> MemberOf(absl::Span<void* const> arrays, const std::vector<Shape>& shapes,
                            int64_t member) {
  std::vector<void*> addresses;
  addresses.reserve(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    addresses.push_back(static_cast<std::byte*>(arrays[i]) + member * shapes[i].byte_size());
  }
  return addresses;
}

template <typename T>
bool RunBatch(OpenBlas::Routine* routine, const LapackDescriptor& call,
              absl::Span<void* const> operands, absl::Span<void* const> results) {
  const LapackSignature signature = SignatureOf(call);
  std::atomic<bool> fits = true;
  ParallelFor(call.batch, [&](int64_t begin, int64_t end) {
    Solver<T> solver(routine, call);
    for (int64_t member = begin; member < end; ++member) {
      const std::vector<void*> out = MemberOf(results, signature.results, member);
      // A routine leaves some results alone: when it fails, or when they were not asked for.
      for (int64_t i = 0; i < std::ssize(out); ++i) {
        if (std::ranges::count(signature.in_place, i, &std::pair<int64_t, int64_t>::second) == 0) {
          std::fill_n(static_cast<char*>(out[i]), signature.results[i].byte_size(), 0);
        }
      }
      solver.Run(MemberOf(operands, signature.operands, member), out);
    }
    if (solver.is_too_large()) fits = false;
  });
  return fits;
}

}  // namespace

absl::Status RunLapackOnCpu(const LapackDescriptor& call, absl::Span<void* const> operands,
                            absl::Span<void* const> results) {
  static constexpr std::array kRuns = {RunBatch<float>, RunBatch<double>,
                                       RunBatch<std::complex<float>>,
                                       RunBatch<std::complex<double>>};
  FERRY_ASSIGN_OR_RETURN(const int type, BlasTypeIndex(call.type));
  FERRY_ASSIGN_OR_RETURN(OpenBlas::Routine * routine, OpenBlas::Lapack(call.routine, type));
  if (kRuns[type](routine, call, operands, results)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Cat("a matrix of ", call.m, " by ", call.n, " needs a larger work area than LAPACK's ",
          LapackName(call.routine, IsComplex(call.type)), " can count"));
}

}  // namespace ferry
