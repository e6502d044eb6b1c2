#include "ferry/ir/text/fields.h"

#include <algorithm>
#include <array>

#include "ferry/ir/text/values.h"

namespace ferry {
namespace {

using enum Presence;

template <typename Attrs, typename Value>
Attrs OwnerOf(Value Attrs::*);

// A field that holds one member, in the syntax of its type or else in the one given.
template <auto Member, typename Syntax = PlainSyntax>
constexpr Field Of(std::string_view name, Presence presence) {
  using Attrs = decltype(OwnerOf(Member));
  return {name, presence,
          [](Scanner& in, Attributes& all) { Syntax::Read(in, std::get<Attrs>(all).*Member); },
          [](const Attributes& all, std::string& out) {
            Syntax::Write(std::get<Attrs>(all).*Member, out);
          }};
}

// A field that holds several members.
template <typename Attrs, typename Syntax>
constexpr Field Across(std::string_view name, Presence presence) {
  return {
      name, presence, [](Scanner& in, Attributes& all) { Syntax::Read(in, std::get<Attrs>(all)); },
      [](const Attributes& all, std::string& out) { Syntax::Write(std::get<Attrs>(all), out); }};
}

template <typename Attrs>
struct PrecisionSyntax {
  static void Read(Scanner& in, Attrs& attrs) {
    ReadPrecisions(in, attrs.lhs_precision, attrs.rhs_precision);
  }
  static void Write(const Attrs& attrs, std::string& out) {
    WritePrecisions(attrs.lhs_precision, attrs.rhs_precision, out);
  }
};

template <typename Attrs>
constexpr Field kOperandPrecision =
    Across<Attrs, PrecisionSyntax<Attrs>>("operand_precision", kOptional);

// Parameters and constants have no fields: their attributes stand in place of operands.
template <typename Attrs>
constexpr std::array<Field, 0> kFields = {};

template <>
constexpr std::array kFields<IotaAttrs> = {Of<&IotaAttrs::dimension>("iota_dimension", kRequired)};

template <>
constexpr std::array kFields<TupleIndexAttrs> = {Of<&TupleIndexAttrs::index>("index", kRequired)};

template <>
constexpr std::array kFields<DimensionsAttrs> = {
    Of<&DimensionsAttrs::dimensions>("dimensions", kRequired)};

template <>
constexpr std::array kFields<ReducePrecisionAttrs> = {
    Of<&ReducePrecisionAttrs::exponent_bits>("exponent_bits", kRequired),
    Of<&ReducePrecisionAttrs::mantissa_bits>("mantissa_bits", kRequired)};

template <>
constexpr std::array kFields<CompareAttrs> = {
    Of<&CompareAttrs::direction, EnumSyntax<Comparison>>("direction", kRequired),
    Of<&CompareAttrs::total_order, OrderSyntax>("type", kOptional),
    Of<&CompareAttrs::total_order, OrderSyntax>("order", kNeverWritten)};

template <>
constexpr std::array kFields<SliceAttrs> = {Across<SliceAttrs, SliceSyntax>("slice", kRequired)};

template <>
constexpr std::array kFields<DynamicSliceAttrs> = {
    Of<&DynamicSliceAttrs::sizes>("dynamic_slice_sizes", kRequired)};

template <>
constexpr std::array kFields<PadAttrs> = {Across<PadAttrs, PaddingSyntax>("padding", kOptional)};

template <>
constexpr std::array kFields<GatherAttrs> = {
    Of<&GatherAttrs::offset_dims>("offset_dims", kRequired),
    Of<&GatherAttrs::collapsed_slice_dims>("collapsed_slice_dims", kRequired),
    Of<&GatherAttrs::start_index_map>("start_index_map", kRequired),
    Of<&GatherAttrs::operand_batching_dims>("operand_batching_dims", kOptional),
    Of<&GatherAttrs::start_indices_batching_dims>("start_indices_batching_dims", kOptional),
    Of<&GatherAttrs::index_vector_dim>("index_vector_dim", kRequired),
    Of<&GatherAttrs::slice_sizes>("slice_sizes", kRequired),
    Of<&GatherAttrs::indices_are_sorted>("indices_are_sorted", kOptional)};

template <>
constexpr std::array kFields<ScatterAttrs> = {
    Of<&ScatterAttrs::update_window_dims>("update_window_dims", kRequired),
    Of<&ScatterAttrs::inserted_window_dims>("inserted_window_dims", kRequired),
    Of<&ScatterAttrs::scatter_dims_to_operand_dims>("scatter_dims_to_operand_dims", kRequired),
    Of<&ScatterAttrs::input_batching_dims>("input_batching_dims", kOptional),
    Of<&ScatterAttrs::scatter_indices_batching_dims>("scatter_indices_batching_dims", kOptional),
    Of<&ScatterAttrs::index_vector_dim>("index_vector_dim", kRequired),
    Of<&ScatterAttrs::indices_are_sorted>("indices_are_sorted", kOptional),
    Of<&ScatterAttrs::unique_indices>("unique_indices", kOptional)};

template <>
constexpr std::array kFields<WindowAttrs> = {
    Of<&WindowAttrs::window, WindowSyntax>("window", kOptional)};

template <>
constexpr std::array kFields<SortAttrs> = {
    Of<&SortAttrs::dimension, OneDimensionSyntax>("dimensions", kRequired),
    Of<&SortAttrs::is_stable>("is_stable", kOptional)};

template <>
constexpr std::array kFields<TopKAttrs> = {Of<&TopKAttrs::k>("k", kRequired),
                                           Of<&TopKAttrs::largest>("largest", kAlwaysWritten)};

template <>
constexpr std::array kFields<DotAttrs> = {
    Of<&DotAttrs::lhs_batch>("lhs_batch_dims", kOptional),
    Of<&DotAttrs::lhs_contracting>("lhs_contracting_dims", kAlwaysWritten),
    Of<&DotAttrs::rhs_batch>("rhs_batch_dims", kOptional),
    Of<&DotAttrs::rhs_contracting>("rhs_contracting_dims", kAlwaysWritten),
    kOperandPrecision<DotAttrs>};

template <>
constexpr std::array kFields<RaggedDotAttrs> = {
    Of<&RaggedDotAttrs::lhs_batch>("lhs_batch_dims", kOptional),
    Of<&RaggedDotAttrs::lhs_contracting>("lhs_contracting_dims", kAlwaysWritten),
    Of<&RaggedDotAttrs::rhs_batch>("rhs_batch_dims", kOptional),
    Of<&RaggedDotAttrs::rhs_contracting>("rhs_contracting_dims", kAlwaysWritten),
    Of<&RaggedDotAttrs::lhs_ragged>("lhs_ragged_dims", kRequired),
    Of<&RaggedDotAttrs::rhs_group>("rhs_group_dims", kOptional),
    kOperandPrecision<RaggedDotAttrs>};

template <>
constexpr std::array kFields<AttentionAttrs> = {
    Of<&AttentionAttrs::scale>("scale", kOptional),
    Of<&AttentionAttrs::band, BandSyntax>("band", kOptional),
    Of<&AttentionAttrs::hidden_score>("hidden_score", kOptional),
    Of<&AttentionAttrs::has_bias>("has_bias", kOptional),
    Of<&AttentionAttrs::bias_is_mild>("bias_is_mild", kOptional),
    Of<&AttentionAttrs::has_mask>("has_mask", kOptional),
    Of<&AttentionAttrs::has_offsets>("has_offsets", kOptional),
    Of<&AttentionAttrs::query_heads_first>("query_heads_first", kOptional),
    Of<&AttentionAttrs::key_heads_first>("key_heads_first", kOptional),
    Of<&AttentionAttrs::precision, EnumSyntax<Precision>>("precision", kOptional)};

template <>
constexpr std::array kFields<ConvolutionAttrs> = {
    Of<&ConvolutionAttrs::window, WindowSyntax>("window", kOptional),
    Across<ConvolutionAttrs, DimLabelsSyntax>("dim_labels", kRequired),
    Of<&ConvolutionAttrs::feature_group_count>("feature_group_count", kOptional),
    Of<&ConvolutionAttrs::batch_group_count>("batch_group_count", kOptional),
    kOperandPrecision<ConvolutionAttrs>};

template <>
constexpr std::array kFields<FftAttrs> = {
    Of<&FftAttrs::type, EnumSyntax<FftType>>("fft_type", kRequired),
    Of<&FftAttrs::length>("fft_length", kRequired)};

template <>
constexpr std::array kFields<CholeskyAttrs> = {Of<&CholeskyAttrs::lower>("lower", kOptional)};

template <>
constexpr std::array kFields<TriangularSolveAttrs> = {
    Of<&TriangularSolveAttrs::left_side>("left_side", kOptional),
    Of<&TriangularSolveAttrs::lower>("lower", kOptional),
    Of<&TriangularSolveAttrs::unit_diagonal>("unit_diagonal", kOptional),
    Of<&TriangularSolveAttrs::transpose_a, EnumSyntax<MatrixTranspose>>("transpose_a",
                                                                        kAlwaysWritten)};

template <>
constexpr std::array kFields<RngBitGeneratorAttrs> = {
    Of<&RngBitGeneratorAttrs::algorithm, EnumSyntax<RngAlgorithm>>("algorithm", kRequired)};

template <>
constexpr std::array kFields<RngAttrs> = {
    Of<&RngAttrs::distribution, EnumSyntax<RngDistribution>>("distribution", kRequired)};

template <>
constexpr std::array kFields<RngStateAttrs> = {Of<&RngStateAttrs::delta>("delta", kRequired)};

template <>
constexpr std::array kFields<BatchNormAttrs> = {
    Of<&BatchNormAttrs::epsilon>("epsilon", kRequired),
    Of<&BatchNormAttrs::feature_index>("feature_index", kRequired)};

template <>
constexpr std::array kFields<FusionAttrs> = {
    Of<&FusionAttrs::kind, EnumSyntax<FusionKind>>("kind", kRequired)};

template <>
constexpr std::array kFields<CustomCallAttrs> = {
    Of<&CustomCallAttrs::target>("custom_call_target", kRequired),
    Of<&CustomCallAttrs::has_side_effect>("custom_call_has_side_effect", kOptional),
    Of<&CustomCallAttrs::aliases, AliasSyntax>("output_to_operand_aliasing", kOptional)};

template <>
constexpr std::array kFields<AsyncAttrs> = {
    Of<&AsyncAttrs::thread>("async_execution_thread", kOptional),
    Of<&AsyncAttrs::aliases, AliasSyntax>("output_to_operand_aliasing", kOptional)};

template <>
constexpr std::array kFields<CollectiveAttrs> = {
    Of<&CollectiveAttrs::groups, GroupsSyntax>("replica_groups", kAlwaysWritten),
    Of<&CollectiveAttrs::dimensions>("dimensions", kOptional)};

constexpr std::array kPermuteFields = {
    Of<&CollectiveAttrs::groups, GroupsSyntax>("source_target_pairs", kRequired)};

constexpr std::array kOptionalDimensions = {
    Of<&DimensionsAttrs::dimensions>("dimensions", kAlwaysWritten)};

constexpr std::array kFieldsByOpcode = {
#define FERRY_OP(name, spelling, operands, attributes, traits) \
  absl::Span<const Field>(kFields<attributes>.data(), kFields<attributes>.size()),
#include "ferry/ir/opcodes.def"
};

// Each opcode's rows are adjacent.
constexpr std::array kCalleeFields = {
    CalleeField{Opcode::kScatter, "to_apply", 0},
    CalleeField{Opcode::kReduce, "to_apply", 0},
    CalleeField{Opcode::kMap, "to_apply", 0},
    CalleeField{Opcode::kReduceWindow, "to_apply", 0},
    CalleeField{Opcode::kSelectAndScatter, "select", 0},
    CalleeField{Opcode::kSelectAndScatter, "scatter", 1},
    CalleeField{Opcode::kSort, "to_apply", 0},
    CalleeField{Opcode::kCall, "to_apply", 0},
    CalleeField{Opcode::kWhile, "condition", 0},
    CalleeField{Opcode::kWhile, "body", 1},
    CalleeField{Opcode::kConditional, "branch_computations", CalleeField::kList},
    CalleeField{Opcode::kConditional, "true_computation", 0},
    CalleeField{Opcode::kConditional, "false_computation", 1},
    CalleeField{Opcode::kFusion, "calls", 0},
    CalleeField{Opcode::kCustomCall, "called_computations", CalleeField::kList},
    CalleeField{Opcode::kCustomCall, "to_apply", 0},
    CalleeField{Opcode::kAsyncStart, "calls", 0},
    CalleeField{Opcode::kAllReduce, "to_apply", 0},
    CalleeField{Opcode::kReduceScatter, "to_apply", 0},
};

}  // namespace

absl::Span<const Field> FieldsOf(Opcode opcode) {
  if (opcode == Opcode::kCollectivePermute) return kPermuteFields;
  if (opcode == Opcode::kBroadcast || opcode == Opcode::kMap) return kOptionalDimensions;
  return kFieldsByOpcode[static_cast<size_t>(opcode)];
}

absl::Span<const CalleeField> CalleeFieldsOf(Opcode opcode) {
  const auto first = std::ranges::find(kCalleeFields, opcode, &CalleeField::opcode);
  return absl::MakeConstSpan(kCalleeFields)
      .subspan(first - kCalleeFields.begin(),
               std::ranges::count(kCalleeFields, opcode, &CalleeField::opcode));
}

}  // namespace ferry
