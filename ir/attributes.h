// The attributes that give an instruction its meaning. opcodes.def says which an opcode has.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ferry/ir/literal.h"
#include "ferry/ir/opcode.h"
#include "ferry/ir/shape.h"

namespace ferry {

struct NoAttrs {
  friend bool operator==(const NoAttrs&, const NoAttrs&) = default;
};

struct ParameterAttrs {
  int64_t number = 0;
  friend bool operator==(const ParameterAttrs&, const ParameterAttrs&) = default;
};

// The parser turns a tuple constant into a tuple of array constants.
struct ConstantAttrs {
  Literal value;
  friend bool operator==(const ConstantAttrs&, const ConstantAttrs&) = default;
};

struct IotaAttrs {
  int64_t dimension = 0;
  friend bool operator==(const IotaAttrs&, const IotaAttrs&) = default;
};

struct TupleIndexAttrs {
  int64_t index = 0;
  friend bool operator==(const TupleIndexAttrs&, const TupleIndexAttrs&) = default;
};

struct DimensionsAttrs {
  Dims dimensions;
  friend bool operator==(const DimensionsAttrs&, const DimensionsAttrs&) = default;
};

struct ReducePrecisionAttrs {
  int64_t exponent_bits = 0;
  int64_t mantissa_bits = 0;
  friend bool operator==(const ReducePrecisionAttrs&, const ReducePrecisionAttrs&) = default;
};

enum class Comparison : uint8_t { kEq, kNe, kLt, kLe, kGt, kGe };

struct CompareAttrs {
  Comparison direction = Comparison::kEq;
  bool total_order = false;
  friend bool operator==(const CompareAttrs&, const CompareAttrs&) = default;
};

struct SliceAttrs {
  Dims starts;
  Dims limits;
  Dims strides;
  friend bool operator==(const SliceAttrs&, const SliceAttrs&) = default;
};

struct DynamicSliceAttrs {
  Dims sizes;
  friend bool operator==(const DynamicSliceAttrs&, const DynamicSliceAttrs&) = default;
};

struct PadAttrs {
  Dims low;
  Dims high;
  Dims interior;
  friend bool operator==(const PadAttrs&, const PadAttrs&) = default;
};

struct GatherAttrs {
  Dims offset_dims;
  Dims collapsed_slice_dims;
  Dims start_index_map;
  Dims operand_batching_dims;
  Dims start_indices_batching_dims;
  int64_t index_vector_dim = 0;
  Dims slice_sizes;
  bool indices_are_sorted = false;
  friend bool operator==(const GatherAttrs&, const GatherAttrs&) = default;
};

struct ScatterAttrs {
  Dims update_window_dims;
  Dims inserted_window_dims;
  Dims scatter_dims_to_operand_dims;
  Dims input_batching_dims;
  Dims scatter_indices_batching_dims;
  int64_t index_vector_dim = 0;
  bool indices_are_sorted = false;
  bool unique_indices = false;
  friend bool operator==(const ScatterAttrs&, const ScatterAttrs&) = default;
};

struct WindowDimension {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t pad_low = 0;
  int64_t pad_high = 0;
  int64_t base_dilation = 1;    // lhs_dilate
  int64_t window_dilation = 1;  // rhs_dilate
  bool reversed = false;
  friend bool operator==(const WindowDimension&, const WindowDimension&) = default;
};

using Window = std::vector<WindowDimension>;

struct WindowAttrs {
  Window window;
  friend bool operator==(const WindowAttrs&, const WindowAttrs&) = default;
};

struct SortAttrs {
  int64_t dimension = 0;
  bool is_stable = false;
  friend bool operator==(const SortAttrs&, const SortAttrs&) = default;
};

struct TopKAttrs {
  int64_t k = 0;
  bool largest = true;
  friend bool operator==(const TopKAttrs&, const TopKAttrs&) = default;
};

enum class Precision : uint8_t { kDefault, kHigh, kHighest };

struct DotAttrs {
  Dims lhs_batch;
  Dims lhs_contracting;
  Dims rhs_batch;
  Dims rhs_contracting;
  Precision lhs_precision = Precision::kDefault;
  Precision rhs_precision = Precision::kDefault;
  friend bool operator==(const DotAttrs&, const DotAttrs&) = default;
};

// A dot whose lhs is cut along `lhs_ragged` into groups, of the sizes in its third operand.
struct RaggedDotAttrs {
  Dims lhs_batch;
  Dims lhs_contracting;
  Dims rhs_batch;
  Dims rhs_contracting;
  Dims lhs_ragged;
  Dims rhs_group;
  Precision lhs_precision = Precision::kDefault;
  Precision rhs_precision = Precision::kDefault;
  friend bool operator==(const RaggedDotAttrs&, const RaggedDotAttrs&) = default;
};

// The keys that a query sees: those with lowest <= key - query <= highest.
struct Band {
  std::optional<int64_t> lowest;
  std::optional<int64_t> highest;
  friend auto operator<=>(const Band&, const Band&) = default;
};

// See ir/attention.h.
struct AttentionAttrs {
  double scale = 1;
  Band band;
  double hidden_score = -std::numeric_limits<double>::infinity();
  bool has_bias = false;
  bool has_mask = false;
  bool has_offsets = false;
  bool query_heads_first = false;  // Of the output too.
  bool key_heads_first = false;    // Of the values too.
  Precision precision = Precision::kDefault;
  // Whether a library may keep a row's log-sum-exp in one float, which a huge bias would absorb.
  bool bias_is_mild = false;
  friend bool operator==(const AttentionAttrs&, const AttentionAttrs&) = default;
};

struct ConvolutionAttrs {
  Window window;
  int64_t input_batch = 0;
  int64_t input_feature = 0;
  Dims input_spatial;
  int64_t kernel_input_feature = 0;
  int64_t kernel_output_feature = 0;
  Dims kernel_spatial;
  int64_t output_batch = 0;
  int64_t output_feature = 0;
  Dims output_spatial;
  int64_t feature_group_count = 1;
  int64_t batch_group_count = 1;
  Precision lhs_precision = Precision::kDefault;
  Precision rhs_precision = Precision::kDefault;
  friend bool operator==(const ConvolutionAttrs&, const ConvolutionAttrs&) = default;
};

enum class FftType : uint8_t { kFft, kIfft, kRfft, kIrfft };

struct FftAttrs {
  FftType type = FftType::kFft;
  Dims length;
  friend bool operator==(const FftAttrs&, const FftAttrs&) = default;
};

struct CholeskyAttrs {
  bool lower = false;
  friend bool operator==(const CholeskyAttrs&, const CholeskyAttrs&) = default;
};

enum class MatrixTranspose : uint8_t { kNone, kTranspose, kAdjoint };

struct TriangularSolveAttrs {
  bool left_side = false;
  bool lower = false;
  bool unit_diagonal = false;
  MatrixTranspose transpose_a = MatrixTranspose::kNone;
  friend bool operator==(const TriangularSolveAttrs&, const TriangularSolveAttrs&) = default;
};

enum class RngAlgorithm : uint8_t { kDefault, kThreeFry, kPhilox };

struct RngBitGeneratorAttrs {
  RngAlgorithm algorithm = RngAlgorithm::kDefault;
  friend bool operator==(const RngBitGeneratorAttrs&, const RngBitGeneratorAttrs&) = default;
};

enum class RngDistribution : uint8_t { kUniform, kNormal };

struct RngAttrs {
  RngDistribution distribution = RngDistribution::kUniform;
  friend bool operator==(const RngAttrs&, const RngAttrs&) = default;
};

struct RngStateAttrs {
  int64_t delta = 0;
  friend bool operator==(const RngStateAttrs&, const RngStateAttrs&) = default;
};

struct BatchNormAttrs {
  double epsilon = 0;
  int64_t feature_index = 0;
  friend bool operator==(const BatchNormAttrs&, const BatchNormAttrs&) = default;
};

// The first four are XLA's. Ferry inlines the fusions it is given and forms its own, whose kind
// selects the emitter or, for kGemm, the BLAS.
enum class FusionKind : uint8_t {
  kLoop,
  kInput,
  kOutput,
  kCustom,
  kRowReduction,
  kColumnReduction,
  kTranspose,
  kGemm
};

struct FusionAttrs {
  FusionKind kind = FusionKind::kLoop;
  friend bool operator==(const FusionAttrs&, const FusionAttrs&) = default;
};

// A leaf of the result that lives in the buffer of a leaf of an operand.
struct OutputAlias {
  ShapeIndex output;
  int64_t operand = 0;
  ShapeIndex operand_index;
  friend bool operator==(const OutputAlias&, const OutputAlias&) = default;
};

struct CustomCallAttrs {
  std::string target;
  bool has_side_effect = false;
  std::vector<OutputAlias> aliases;
  friend bool operator==(const CustomCallAttrs&, const CustomCallAttrs&) = default;
};

// An async-start has the shape ((operands...), result of its callee, u32[]).
struct AsyncAttrs {
  std::string thread = "main";
  std::vector<OutputAlias> aliases;  // `output` indexes the callee's result.
  friend bool operator==(const AsyncAttrs&, const AsyncAttrs&) = default;
};

struct CollectiveAttrs {
  Dims dimensions;
  std::vector<Dims> groups;  // replica_groups, or a permute's source_target_pairs.
  friend bool operator==(const CollectiveAttrs&, const CollectiveAttrs&) = default;
};

using Attributes =
    std::variant<NoAttrs, ParameterAttrs, ConstantAttrs, IotaAttrs, TupleIndexAttrs,
                 DimensionsAttrs, ReducePrecisionAttrs, CompareAttrs, SliceAttrs, DynamicSliceAttrs,
                 PadAttrs, GatherAttrs, ScatterAttrs, WindowAttrs, SortAttrs, TopKAttrs, DotAttrs,
                 ConvolutionAttrs, FftAttrs, CholeskyAttrs, TriangularSolveAttrs,
                 RngBitGeneratorAttrs, FusionAttrs, CustomCallAttrs, AsyncAttrs, CollectiveAttrs,
                 RaggedDotAttrs, AttentionAttrs, RngAttrs, RngStateAttrs, BatchNormAttrs>;

// The default value of the alternative that `opcode` takes.
Attributes DefaultAttributes(Opcode opcode);

}  // namespace ferry
