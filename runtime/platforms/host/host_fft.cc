// FFTs on the CPU, through KISS FFT and always in double precision.
#include <bit>
#include <complex>
#include <cstdint>
#include <kissfft/kissfft.hh>
#include <map>
#include <memory>
#include <mutex>
#include <numbers>
#include <vector>

#include "ferry/runtime/platforms/host/host_libraries.h"
#include "ferry/support/math.h"
#include "ferry/support/thread_pool.h"

namespace ferry {
namespace {

using Complex = std::complex<double>;
using Line = std::vector<Complex>;

constexpr int64_t kMinTaskElements = 1 << 12;

// KISS FFT's other butterflies are quadratic in their radix, and share a buffer between threads.
bool HasFastButterflies(int64_t length) {
  for (const int64_t prime : {2, 3, 5}) {
    while (length % prime == 0) length /= prime;
  }
  return length == 1;
}

// The transform of one line. Other lengths become a convolution with a chirp, which transforms of a
// power of two carry out (Bluestein's algorithm).
class LinePlan {
 public:
  explicit LinePlan(int64_t length)
      : size_(HasFastButterflies(length) ? length : std::bit_ceil<uint64_t>(2 * length - 1)),
        forward_(size_, /*inverse=*/false) {
    if (size_ == length) return;
    Line filter(size_);
    for (int64_t i = 0; i < length; ++i) {
      const auto phase = static_cast<double>(i * i % (2 * length)) / static_cast<double>(length);
      chirp_.push_back(std::polar(1.0, -std::numbers::pi * phase));
      filter[i] = filter[(size_ - i) % size_] = std::conj(chirp_[i]) / static_cast<double>(size_);
    }
    filter_spectrum_.resize(size_);
    forward_.transform(filter.data(), filter_spectrum_.data());
  }

  int64_t buffer_size() const { return size_; }

  // Transforms the start of `line`.
  void Transform(Line& line, Line& spare) const {
    if (chirp_.empty()) {
      forward_.transform(line.data(), spare.data());
      line.swap(spare);
      return;
    }
    for (size_t i = 0; i < size_; ++i) line[i] = i < chirp_.size() ? line[i] * chirp_[i] : 0;
    forward_.transform(line.data(), spare.data());
    for (size_t i = 0; i < size_; ++i) spare[i] = std::conj(spare[i] * filter_spectrum_[i]);
    forward_.transform(spare.data(), line.data());
    for (size_t i = 0; i < chirp_.size(); ++i) line[i] = std::conj(line[i]) * chirp_[i];
  }

 private:
  int64_t size_;
  kissfft<double> forward_;
  Line chirp_;
  Line filter_spectrum_;
};

// Along the middle dimension of [lines / stride, length, stride]. `from` may be `to`.
template <typename Real>
void TransformLines(const LinePlan& plan, int64_t lines, int64_t length, int64_t stride,
                    const void* from, void* to) {
  const auto* input = static_cast<const std::complex<Real>*>(from);
  auto* output = static_cast<std::complex<Real>*>(to);
  const auto run = [&](int64_t begin, int64_t end) {
    Line line(plan.buffer_size());
    Line spare(plan.buffer_size());
    for (int64_t number = begin; number < end; ++number) {
      const int64_t start = number / stride * length * stride + number % stride;
      for (int64_t i = 0; i < length; ++i) line[i] = input[start + i * stride];
      plan.Transform(line, spare);
      for (int64_t i = 0; i < length; ++i) output[start + i * stride] = std::complex<Real>(line[i]);
    }
  };
  ParallelFor(lines, run, CeilDiv(kMinTaskElements, length));
}

class HostFft final : public FftLibrary {
 public:
  static absl::StatusOr<std::unique_ptr<HostFft>> Create(Device& /*device*/) {
    return std::make_unique<HostFft>();
  }

  absl::Status Prepare(const FftDescriptor& fft) override {
    for (const int64_t length : fft.lengths) PlanFor(length);
    return absl::OkStatus();
  }

  absl::Status Transform(Stream& stream, const FftDescriptor& fft, DeviceMemory input,
                         DeviceMemory output) override {
    return stream.RunOnCpu([this, fft, input, output] {
      const auto transform =
          fft.type == ElementType::kC64 ? TransformLines<float> : TransformLines<double>;
      const int64_t elements = fft.batch * Product(fft.lengths);
      int64_t stride = Product(fft.lengths);
      const void* from = input.data;
      for (const int64_t length : fft.lengths) {
        stride /= length;
        transform(PlanFor(length), elements / length, length, stride, from, output.data);
        from = output.data;
      }
      return absl::OkStatus();
    });
  }

 private:
  const LinePlan& PlanFor(int64_t length) {
    const std::scoped_lock lock(mutex_);
    return plans_.try_emplace(length, length).first->second;
  }

  std::mutex mutex_;
  std::map<int64_t, LinePlan> plans_;
};

}  // namespace

absl::StatusOr<FftLibrary*> HostFftLibrary(Device& device) { return device.State<HostFft>(); }

}  // namespace ferry
