#include "ferry/api/machine/dnn_checks.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <random>
#include <utility>
#include <vector>

#include "ferry/api/arrays/comparison.h"
#include "ferry/runtime/device/device_memory_handle.h"
#include "ferry/runtime/platforms/host/host_convolution.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// Small sizes stay. Others keep their remainder, which decides whether a kernel has a ragged block.
int64_t Shrunk(int64_t size, int64_t block) {
  return size <= 2 * block ? size : block + size % block;
}

HeadStrides Shrunk(const HeadStrides& strides, int64_t heads, int64_t positions, int64_t size) {
  const bool heads_first = strides.head > strides.position;
  return {heads * positions * size, heads_first ? positions * size : size,
          heads_first ? size : heads * size};
}

ScoreStrides Shrunk(ScoreStrides strides, const AttentionDescriptor& small) {
  int64_t next = 1;
  for (const auto& [stride, size] : {std::pair(&strides.key, small.keys),
                                     {&strides.query, small.queries},
                                     {&strides.head, small.heads},
                                     {&strides.batch, small.batch}}) {
    if (*stride != 0) *stride = std::exchange(next, next * size);
  }
  return strides;
}

// Each bound keeps its side of the diagonal that it is near, and one that hides nothing goes.
Band ShrunkBand(const AttentionDescriptor& attention, int64_t small_corner) {
  constexpr int64_t kWidest = 37;
  auto [lowest, highest] = attention.band;
  if (lowest && *lowest <= 1 - attention.queries) lowest.reset();
  if (highest && *highest >= attention.keys - 1) highest.reset();
  const int64_t corner = attention.keys - attention.queries;
  const bool from_corner = corner > 0 && (highest == corner || lowest.value_or(0) > 0);
  const auto shrunk = [&](std::optional<int64_t> bound) {
    if (!bound) return bound;
    return std::optional((from_corner ? small_corner : 0) +
                         std::clamp(*bound - (from_corner ? corner : 0), -kWidest, kWidest));
  };
  return {shrunk(lowest), shrunk(highest)};
}

// The same arrays twice: in the CPU's memory, and on the device.
class Mirror {
 public:
  struct Array {
    DeviceMemory On(bool device) { return device ? there.memory() : Here(); }
    DeviceMemory Here() {
      return {here.mutable_bytes().data(), here.shape().byte_size(), MemorySpace::kHost};
    }

    Literal here;
    DeviceMemoryHandle there;
  };

  // NOLINTNEXTLINE(bugprone-random-generator-seed): any sequence will do.
  explicit Mirror(Device& device) : device_(device) {}

  // Bytes of all ones are a NaN, which shows what a library leaves unwritten.
  Array& Blank(ElementType type, int64_t count) {
    Array& array = arrays_.emplace_back(Literal(Shape(type, {count})));
    std::ranges::fill(array.here.mutable_bytes(), std::byte{0xff});
    return array;
  }

  Array& Random(ElementType type, int64_t count, double magnitude = 1) {
    Array& array = Blank(type, count);
    std::uniform_real_distribution distribution(-magnitude, magnitude);
    for (int64_t i = 0; i < count; ++i) array.here.SetDouble(i, distribution(random_));
    return array;
  }

  // Copies the arrays to the device, and waits for `work` there.
  absl::Status RunOnDevice(int64_t scratch_bytes,
                           absl::FunctionRef<absl::Status(Stream&, DeviceMemory scratch)> work) {
    Array& scratch = Blank(ElementType::kU8, std::max<int64_t>(scratch_bytes, 1));
    FERRY_ASSIGN_OR_RETURN(stream_, device_.CreateStream());
    for (Array& array : arrays_) {
      FERRY_ASSIGN_OR_RETURN(const DeviceMemory memory,
                             device_.Allocate(array.Here().size, MemorySpace::kDevice));
      array.there = DeviceMemoryHandle(device_, memory);
      FERRY_RETURN_IF_ERROR(stream_->Copy(array.Here(), memory));
    }
    absl::Status status = work(*stream_, scratch.there.memory());
    status.Update(stream_->Synchronize());
    return status;
  }

  absl::StatusOr<Literal> Fetch(const Array& array) {
    Array copy = {Literal(array.here.shape())};
    FERRY_RETURN_IF_ERROR(stream_->Copy(array.there.memory(), copy.Here()));
    FERRY_RETURN_IF_ERROR(stream_->Synchronize());
    return copy.here;
  }

 private:
  Device& device_;
  std::minstd_rand random_;
  std::deque<Array> arrays_;
  std::unique_ptr<Stream> stream_;  // Last, so that its work ends before the arrays go.
};

// A few roundings to the type that the factors have. TF32 has the digits of f16.
double ToleranceFor(ElementType type, bool allow_tf32) {
  if (type == ElementType::kBF16) return 0x1p-5;
  return type == ElementType::kF16 || allow_tf32 ? 0x1p-7 : 0x1p-14;
}

// A sum's error follows its terms, so the tolerance is relative to the largest element.
absl::Status ExpectClose(std::string_view name, const Literal& got, const Literal& want,
                         double tolerance) {
  double largest = 0;
  for (int64_t i = 0; i < want.shape().element_count(); ++i) {
    largest = std::max(largest, std::abs(want.GetDouble(i)));
  }
  const auto difference = FindDifference({got}, {want}, {0, tolerance * largest});
  if (!difference) return absl::OkStatus();
  return absl::InternalError(Cat("its ", name, " is not the CPU's: ", *difference));
}

// Adds the second term of each log-sum-exp to the first, as cuDNN has it.
void JoinStatistics(Literal& statistics) {
  const int64_t rows = statistics.shape().element_count() / 2;
  for (int64_t i = 0; i < rows; ++i) {
    statistics.SetDouble(i, statistics.GetDouble(i) + statistics.GetDouble(rows + i));
    statistics.SetDouble(rows + i, 0);
  }
}

absl::Status AttendHere(const AttentionDescriptor& attention, AttentionBuffers buffers) {
  Mirror::Array scratch = {
      Literal(Shape(ElementType::kU8, {AttentionScratchBytes(attention, Platform::kHost)}))};
  buffers.scratch = scratch.Here();
  return AttendOnCpu(attention, buffers);
}

}  // namespace

AttentionDescriptor SmallInstance(const AttentionDescriptor& attention) {
  constexpr int64_t kBlock = 128;
  AttentionDescriptor small = attention;
  small.batch = std::min<int64_t>(attention.batch, 2);
  small.key_heads = std::min<int64_t>(attention.key_heads, 2);
  small.heads = small.key_heads * std::min<int64_t>(attention.group_size(), 2);
  small.queries = Shrunk(attention.queries, kBlock);
  const int64_t corner = attention.keys - attention.queries;
  small.keys =
      small.queries + (corner > 0 ? Shrunk(corner, kBlock) : std::max<int64_t>(corner, -32));
  small.query = Shrunk(attention.query, small.heads, small.queries, small.head_size);
  small.key = Shrunk(attention.key, small.key_heads, small.keys, small.head_size);
  small.value = Shrunk(attention.value, small.key_heads, small.keys, small.value_size);
  small.output = Shrunk(attention.output, small.heads, small.queries, small.value_size);
  small.band = ShrunkBand(attention, small.keys - small.queries);
  if (attention.bias) small.bias = Shrunk(*attention.bias, small);
  return small;
}

ConvolutionDescriptor SmallInstance(const ConvolutionDescriptor& convolution) {
  constexpr int64_t kFeatureBlock = 16;
  constexpr int64_t kLeastOutputs = 7;
  ConvolutionDescriptor small = convolution;
  small.images = std::min<int64_t>(small.images, 2);
  small.groups = Shrunk(small.groups, 8);
  small.input_features = Shrunk(small.input_features, kFeatureBlock);
  small.output_features = Shrunk(small.output_features, kFeatureBlock);
  for (ConvolutionAxis& axis : small.axes) {
    // Enough outputs stay to cover the padding on both sides.
    const int64_t kept = kLeastOutputs + (axis.padding + axis.padding_after()) / axis.stride;
    const int64_t dropped = std::max<int64_t>(axis.outputs - kept, 0);
    axis.outputs -= dropped;
    axis.inputs -= dropped * axis.stride;
  }
  return small;
}

absl::Status CompareWithCpu(Device& device, AttentionLibrary& library,
                            const AttentionDescriptor& attention) {
  if (attention.MayHideWholeRows()) {
    return absl::UnimplementedError("there is no test for attention that may hide whole rows");
  }
  FERRY_RETURN_IF_ERROR(library.Prepare(attention));
  const ElementType type = attention.type;
  const int64_t rows = attention.row_count();
  const int64_t keys = attention.batch * attention.key_heads * attention.keys;
  // Scores then vary by about one, so that each key matters and they do not all count alike.
  const double spread = std::abs(attention.scale) * std::sqrt(attention.head_size) / 3;
  const double magnitude = std::clamp(1 / std::sqrt(spread), 0x1p-6, 0x1p6);
  const int64_t last_bias = attention.bias.value_or(ScoreStrides{})
                                .Offset(attention.batch - 1, attention.heads - 1,
                                        attention.queries - 1, attention.keys - 1);

  Mirror mirror(device);
  Mirror::Array& query = mirror.Random(type, rows * attention.head_size, magnitude);
  Mirror::Array& key = mirror.Random(type, keys * attention.head_size, magnitude);
  Mirror::Array& value = mirror.Random(type, keys * attention.value_size);
  Mirror::Array& bias = mirror.Random(attention.bias_type, last_bias + 1, 2);
  Mirror::Array& output = mirror.Blank(type, rows * attention.value_size);
  Mirror::Array& statistics = mirror.Blank(ScoreType(type), 2 * rows);
  Mirror::Array& d_output = mirror.Random(type, rows * attention.value_size);
  Mirror::Array& d_query = mirror.Blank(type, rows * attention.head_size);
  Mirror::Array& d_key = mirror.Blank(type, keys * attention.head_size);
  Mirror::Array& d_value = mirror.Blank(type, keys * attention.value_size);
  const auto buffers = [&](bool there, DeviceMemory scratch = {}) {
    return AttentionBuffers{{.query = query.On(there),
                             .key = key.On(there),
                             .value = value.On(there),
                             .bias = attention.bias ? bias.On(there) : DeviceMemory(),
                             .output = output.On(there),
                             .statistics = statistics.On(there),
                             .output_gradient = d_output.On(there)},
                            d_query.On(there),
                            d_key.On(there),
                            d_value.On(there),
                            scratch};
  };

  if (attention.is_gradient) {
    AttentionDescriptor forward = attention;
    forward.is_gradient = false;
    FERRY_RETURN_IF_ERROR(AttendHere(forward, buffers(false)));
    JoinStatistics(statistics.here);
  }
  FERRY_RETURN_IF_ERROR(
      mirror.RunOnDevice(AttentionScratchBytes(attention, device.description().platform),
                         [&](Stream& stream, DeviceMemory scratch) {
                           return library.Attend(stream, attention, buffers(true, scratch));
                         }));
  FERRY_RETURN_IF_ERROR(AttendHere(attention, buffers(false)));

  using Results = std::vector<std::pair<std::string_view, Mirror::Array*>>;
  for (const auto& [name, array] :
       attention.is_gradient ? Results{{"dQ", &d_query}, {"dK", &d_key}, {"dV", &d_value}}
                             : Results{{"output", &output}, {"log-sum-exp", &statistics}}) {
    FERRY_ASSIGN_OR_RETURN(Literal got, mirror.Fetch(*array));
    const bool is_statistics = array == &statistics;
    if (is_statistics) {
      JoinStatistics(got);
      JoinStatistics(statistics.here);
    }
    FERRY_RETURN_IF_ERROR(ExpectClose(
        name, got, array->here, ToleranceFor(is_statistics ? ElementType::kF16 : type, true)));
  }
  return absl::OkStatus();
}

absl::Status CompareWithCpu(Device& device, ConvolutionLibrary& library,
                            const ConvolutionDescriptor& convolution) {
  FERRY_RETURN_IF_ERROR(library.Prepare(convolution));
  const auto [lhs_count, rhs_count, result_count] = convolution.ElementCounts();
  Mirror mirror(device);
  Mirror::Array& lhs = mirror.Random(convolution.type, lhs_count);
  Mirror::Array& rhs = mirror.Random(convolution.type, rhs_count);
  Mirror::Array& result = mirror.Blank(convolution.result_type, result_count);
  FERRY_RETURN_IF_ERROR(mirror.RunOnDevice(
      ConvolutionScratchBytes(convolution, device.description().platform),
      [&](Stream& stream, DeviceMemory scratch) {
        return library.Convolve(stream, convolution,
                                {lhs.On(true), rhs.On(true), result.On(true), scratch});
      }));
  Mirror::Array scratch = {
      Literal(Shape(ElementType::kU8, {CpuConvolutionScratchBytes(convolution)}))};
  FERRY_RETURN_IF_ERROR(
      ConvolveOnCpu(convolution, {lhs.Here(), rhs.Here(), result.Here(), scratch.Here()}));
  FERRY_ASSIGN_OR_RETURN(const Literal got, mirror.Fetch(result));
  return ExpectClose("result", got, result.here,
                     ToleranceFor(convolution.type, convolution.allow_tf32));
}

}  // namespace ferry
