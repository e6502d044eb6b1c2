// How the CPU cuts a convolution into tiles, and stages the input under each.
#pragma once

#include <array>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "ferry/ir/convolution_descriptor.h"

namespace ferry {

// A tile is a box of outputs. The input under it is staged in f32, with its padding, so that a tap
// under an output lies at the sum of an offset for each.
class ConvolutionTiles {
 public:
  static constexpr int kRank = 4;  // The images are an axis with one tap.
  using Axes = std::array<ConvolutionAxis, kRank>;
  using Point = std::array<int64_t, kRank>;

  // Features of a dense array with a pixel for each input of the axes.
  struct Source {
    ElementType type = ElementType::kF32;
    const void* data = nullptr;
    int64_t pixel_pitch = 0;
    int64_t first_feature = 0;
  };

  // The outputs of a tile that differ only along the last axis.
  struct Line {
    Point first;         // Among all outputs.
    int64_t number = 0;  // Of the first, within the tile.
    int64_t length = 0;
  };

  // Axes need not be regular, and may have no taps.
  ConvolutionTiles(const Axes& axes, int64_t features);

  int64_t count() const;
  int64_t most_outputs() const;  // Of one tile.
  int64_t staged_floats() const;
  int64_t term_count() const;  // Taps times features.

  void Stage(int64_t tile, const Source& source, float* staged) const;
  // An offset for each tap and feature.
  void ListTerms(int32_t* offsets) const;
  // An offset for each output of the tile. Returns how many there are.
  int64_t ListOutputs(int64_t tile, int32_t* offsets) const;
  void ForEachLine(int64_t tile, absl::FunctionRef<void(const Line&)> visit) const;

 private:
  // Where windows lie far apart or have wide gaps, each tap gets its own copy of what it reads.
  bool IsStagedByTap(int axis) const;
  int64_t StagedExtent(int axis) const;
  Point StagedPitches() const;
  // The input that is staged at `index`, for a tile whose first output is `corner`.
  int64_t InputAt(int axis, int64_t corner, int64_t index) const;
  Point CornerOf(int64_t tile) const;
  bool FitsCache() const;
  void StageLine(const Source& source, int64_t line, int64_t corner, float* staged) const;

  Axes axes_;
  int64_t features_;
  int64_t pixel_pitch_;  // Once staged.
  Point size_;
};

}  // namespace ferry
