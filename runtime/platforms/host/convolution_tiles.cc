#include "ferry/runtime/platforms/host/convolution_tiles.h"

#include <algorithm>

#include "ferry/runtime/platforms/host/float_blocks.h"
#include "ferry/support/math.h"

namespace ferry {
namespace {

constexpr int kLast = ConvolutionTiles::kRank - 1;
constexpr int64_t kMostOutputs = 512;
constexpr int64_t kPreferredFloats = 32 * kKiB;
// A tile with no more outputs would spend its time on reading the kernel, so it may stage more.
constexpr int64_t kFewOutputs = 96;
constexpr int64_t kMostFloats = 256 * kKiB;
// Pixels a multiple of this apart would crowd into a few of the cache's sets.
constexpr int64_t kCrowdingPitch = 64;
constexpr int64_t kCacheLineFloats = 16;

int64_t Volume(const ConvolutionTiles::Point& sizes) {
  return sizes[0] * sizes[1] * sizes[2] * sizes[3];
}

// Visits the start of each line of a box, in row-major order.
template <typename Visit>
void ForEachLineStart(const ConvolutionTiles::Point& sizes, Visit visit) {
  for (int64_t i = 0; i < sizes[0]; ++i) {
    for (int64_t j = 0; j < sizes[1]; ++j) {
      for (int64_t k = 0; k < sizes[2]; ++k) visit(ConvolutionTiles::Point{i, j, k, 0});
    }
  }
}

}  // namespace

ConvolutionTiles::ConvolutionTiles(const Axes& axes, int64_t features)
    : axes_(axes),
      features_(features),
      pixel_pitch_(features + (features % kCrowdingPitch == 0 ? kCacheLineFloats : 0)) {
  for (int i = 0; i < kRank; ++i) size_[i] = axes[i].outputs;
  while (!FitsCache()) {
    // Images share nothing, so they part first. Long lines are the cheapest to stage.
    int axis = size_[1] > size_[2] ? 1 : 2;
    if (size_[axis] == 1 || size_[kLast] > 4 * size_[axis]) axis = kLast;
    if (size_[0] > 1) axis = 0;
    size_[axis] = CeilDiv(size_[axis], 2);
  }
}

bool ConvolutionTiles::FitsCache() const {
  const int64_t outputs = most_outputs();
  if (outputs > kMostOutputs) return false;
  return outputs == 1 ||
         staged_floats() <= (outputs <= kFewOutputs ? kMostFloats : kPreferredFloats);
}

int64_t ConvolutionTiles::count() const {
  int64_t count = 1;
  for (int i = 0; i < kRank; ++i) count *= CeilDiv(axes_[i].outputs, size_[i]);
  return count;
}

int64_t ConvolutionTiles::most_outputs() const { return Volume(size_); }

int64_t ConvolutionTiles::staged_floats() const { return StagedPitches()[0] * StagedExtent(0); }

int64_t ConvolutionTiles::term_count() const {
  return axes_[1].taps * axes_[2].taps * axes_[3].taps * features_;
}

bool ConvolutionTiles::IsStagedByTap(int axis) const {
  const ConvolutionAxis& it = axes_[axis];
  return it.taps == 0 || size_[axis] * it.taps < (size_[axis] - 1) * it.stride + it.span();
}

int64_t ConvolutionTiles::StagedExtent(int axis) const {
  const ConvolutionAxis& it = axes_[axis];
  return IsStagedByTap(axis) ? size_[axis] * it.taps : (size_[axis] - 1) * it.stride + it.span();
}

ConvolutionTiles::Point ConvolutionTiles::StagedPitches() const {
  Point pitches = {0, 0, 0, pixel_pitch_};
  for (int i = kLast; i > 0; --i) pitches[i - 1] = pitches[i] * StagedExtent(i);
  return pitches;
}

int64_t ConvolutionTiles::InputAt(int axis, int64_t corner, int64_t index) const {
  const ConvolutionAxis& it = axes_[axis];
  const int64_t origin = corner * it.stride - it.padding;
  if (!IsStagedByTap(axis)) return origin + index;
  return origin + index % size_[axis] * it.stride + index / size_[axis] * it.dilation;
}

ConvolutionTiles::Point ConvolutionTiles::CornerOf(int64_t tile) const {
  Point corner;
  for (int i = kLast; i >= 0; --i) {
    const int64_t count = CeilDiv(axes_[i].outputs, size_[i]);
    corner[i] = tile % count * size_[i];
    tile /= count;
  }
  return corner;
}

void ConvolutionTiles::StageLine(const Source& source, int64_t line, int64_t corner,
                                 float* staged) const {
  const ConvolutionAxis& axis = axes_[kLast];
  const int64_t extent = StagedExtent(kLast);
  const int64_t length = IsStagedByTap(kLast) ? size_[kLast] : extent;
  const int64_t step = IsStagedByTap(kLast) ? axis.stride : 1;
  for (int64_t index = 0; index < extent; index += length, staged += length * pixel_pitch_) {
    const int64_t first = InputAt(kLast, corner, index);
    const auto count_before = [&](int64_t input) {
      return std::min(CeilDiv(std::max<int64_t>(input - first, 0), step), length);
    };
    const int64_t begin = count_before(0);
    const int64_t end = count_before(axis.inputs);
    std::fill(staged, staged + begin * pixel_pitch_, 0.0F);
    std::fill(staged + end * pixel_pitch_, staged + length * pixel_pitch_, 0.0F);
    if (begin == end) continue;
    const int64_t pixel = line * axis.inputs + first + begin * step;
    WidenBlock(source.type, source.data, pixel * source.pixel_pitch + source.first_feature,
               staged + begin * pixel_pitch_,
               {end - begin, features_, step * source.pixel_pitch, pixel_pitch_});
  }
}

void ConvolutionTiles::Stage(int64_t tile, const Source& source, float* staged) const {
  const Point corner = CornerOf(tile);
  const int64_t line_floats = StagedExtent(kLast) * pixel_pitch_;
  ForEachLineStart({StagedExtent(0), StagedExtent(1), StagedExtent(2)}, [&](const Point& at) {
    int64_t line = 0;
    bool is_inside = true;
    for (int i = 0; i < kLast && is_inside; ++i) {
      const int64_t input = InputAt(i, corner[i], at[i]);
      is_inside = input >= 0 && input < axes_[i].inputs;
      line = line * axes_[i].inputs + input;
    }
    if (is_inside) {
      StageLine(source, line, corner[kLast], staged);
    } else {
      std::fill_n(staged, line_floats, 0.0F);
    }
    staged += line_floats;
  });
}

void ConvolutionTiles::ListTerms(int32_t* offsets) const {
  Point steps = StagedPitches();
  for (int i = 0; i < kRank; ++i) steps[i] *= IsStagedByTap(i) ? size_[i] : axes_[i].dilation;
  ForEachLineStart({axes_[1].taps, axes_[2].taps, axes_[3].taps}, [&](const Point& tap) {
    const int64_t first = tap[0] * steps[1] + tap[1] * steps[2] + tap[2] * steps[3];
    for (int64_t feature = 0; feature < features_; ++feature) *offsets++ = first + feature;
  });
}

int64_t ConvolutionTiles::ListOutputs(int64_t tile, int32_t* offsets) const {
  const Point corner = CornerOf(tile);
  Point steps = StagedPitches();
  for (int i = 0; i < kRank; ++i) steps[i] *= IsStagedByTap(i) ? 1 : axes_[i].stride;
  int64_t count = 0;
  ForEachLine(tile, [&](const Line& line) {
    int64_t first = 0;
    for (int i = 0; i < kLast; ++i) first += (line.first[i] - corner[i]) * steps[i];
    for (int64_t i = 0; i < line.length; ++i) offsets[line.number + i] = first + i * steps[kLast];
    count += line.length;
  });
  return count;
}

void ConvolutionTiles::ForEachLine(int64_t tile, absl::FunctionRef<void(const Line&)> visit) const {
  const Point corner = CornerOf(tile);
  Point sizes;
  for (int i = 0; i < kRank; ++i) sizes[i] = std::min(size_[i], axes_[i].outputs - corner[i]);
  Line line = {.length = sizes[kLast]};
  ForEachLineStart(sizes, [&](const Point& at) {
    for (int i = 0; i < kRank; ++i) line.first[i] = corner[i] + at[i];
    visit(line);
    line.number += line.length;
  });
}

}  // namespace ferry
