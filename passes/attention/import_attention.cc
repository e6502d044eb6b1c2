#include "ferry/passes/attention/import_attention.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "ferry/ir/attention.h"
#include "ferry/ir/builder.h"
#include "ferry/ir/custom_calls.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/ir/verify/rules.h"
#include "ferry/passes/rewriting/formula.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using nlohmann::json;

constexpr std::string_view kPrefix = "__cudnn$fmha";

absl::Status Refuse(const Instruction& call, std::string_view why) {
  return ErrorAt(call, Cat("cannot import \"", call.attrs<CustomCallAttrs>().target, "\": ", why),
                 absl::StatusCode::kUnimplemented);
}

struct Settings {
  AttentionAttrs attrs;
  bool has_lengths = false;
};

absl::StatusOr<Settings> ReadSettings(const Instruction& call, bool is_gradient) {
  const json config = json::parse(BackendConfig(call), nullptr, /*allow_exceptions=*/false);
  const auto at = [&](const std::string& path) {
    const json::json_pointer pointer("/cudnn_fmha_backend_config/" + path);
    return config.contains(pointer) ? config[pointer] : json();
  };
  const auto number = [&](const std::string& path) {
    return at(path).is_number() ? at(path).get<double>() : 0;
  };
  const json heads = at(Cat(is_gradient ? "bmm2_grad_gemm2" : "bmm1",
                            "_dot_dimension_numbers/lhs_batch_dimensions/1"));
  if (!at("fmha_scale").is_number() || (heads != "1" && heads != "2")) {
    return Refuse(call, "its backend_config lacks fmha_scale or the dimension numbers");
  }
  if (number("dropout_rate") != 0) return Refuse(call, "Ferry cannot repeat cuDNN's dropout");
  if (number("max_seg_per_batch") > 1 || at("is_paged_attention") == true) {
    return Refuse(call, "packed sequences and paged caches are not supported");
  }
  const json mask = at("mask_type");
  const bool is_causal = mask == "CAUSAL" || mask == "PADDING_CAUSAL";
  Settings settings = {{.scale = number("fmha_scale"),
                        .query_heads_first = heads == "1",
                        .key_heads_first = heads == "1"},
                       mask == "PADDING" || mask == "PADDING_CAUSAL"};
  if (!is_causal && !settings.has_lengths && mask != "NO_MASK" && !mask.is_null()) {
    return Refuse(call, Cat("the mask_type ", mask.dump(-1, ' ', true), " is not supported"));
  }
  settings.attrs.has_bias = call.attrs<CustomCallAttrs>().target.find("Bias") != std::string::npos;
  settings.attrs.bias_is_mild = settings.attrs.has_bias;  // The call asks for cuDNN's arithmetic.
  if (is_causal) settings.attrs.band.highest = 0;
  if (const double window = number("sliding_window_length"); window >= 1) {
    settings.attrs.band.lowest = 1 - static_cast<int64_t>(std::min<double>(window, kFarthestBand));
  }
  if (settings.has_lengths) {
    settings.attrs.has_mask = true;
    settings.attrs.hidden_score = std::numeric_limits<float>::lowest();
  }
  return settings;
}

// The call's operands are Q, K, V, [statistics, d_output], [bias], [output], [two lengths]. Its
// arrays of heads come out as [batch, head, position, feature], and last comes a workspace.
class Importer {
 public:
  Importer(const Instruction& call, Settings settings, bool is_gradient)
      : call_(call),
        attrs_(settings.attrs),
        has_lengths_(settings.has_lengths),
        is_gradient_(is_gradient),
        b_(&call) {}

  absl::StatusOr<Instruction*> Run() {
    if (!HasExpectedForm())
      return Refuse(call_, "its operands or results are not those of that call");
    const Dims query = HeadsFirst(call_.operand(0))->shape().dims();
    const Dims rows = {query[0], query[1], query[2]};
    Instructions operands(call_.operands().begin(), call_.operands().begin() + 3);
    if (attrs_.has_bias) operands.push_back(call_.operand(is_gradient_ ? 5 : 3));
    if (has_lengths_)
      operands.push_back(IsWithin(call_.operands().back(),
                                  {query[0], 1, 1, HeadsFirst(operands[1])->shape().dim(2)}, 3)
                             .value());
    const ElementType type = operands[0]->shape().type();
    const std::vector<Shape>& wanted = call_.shape().elements();
    std::vector<Shape> shapes = {Shape(type, HeadDims(attrs_.query_heads_first, query[0], query[2],
                                                      query[1], operands[2]->shape().dim(3))),
                                 Shape(ElementType::kF32, Joined({2}, rows))};
    if (is_gradient_) {
      if (call_.operand(3)->shape().dims() != rows)
        return Refuse(call_, "its statistics do not match its queries");
      Instruction* high = b_.Reshape(call_.operand(3), Joined({1}, rows));
      operands.insert(operands.end(), {call_.operand(attrs_.has_bias ? 6 : 5),
                                       b_.Concatenate({high, b_.Zeros(high->shape())}, 0),
                                       ZeroPadding(call_.operand(4))});
      shapes.clear();
      for (size_t i = 0; i + 1 < wanted.size(); ++i)
        shapes.emplace_back(operands[i]->shape().type(), operands[i]->shape().dims());
    }
    Instruction* op = b_.Op(is_gradient_ ? Opcode::kAttentionGradient : Opcode::kAttention,
                            Shape::Tuple(shapes), operands, attrs_);
    FERRY_RETURN_IF_ERROR(CheckInstruction(*op));

    Instructions results = b_.Leaves(op);
    if (!is_gradient_) {
      results = {ZeroPadding(results[0]), b_.Reshape(b_.SliceInDim(results[1], 0, 0, 1), rows)};
      results.resize(wanted.size() - 1);
    }
    for (size_t i = 0; i < (is_gradient_ ? 3 : 1); ++i) results[i] = HeadsFirst(results[i]);
    results.push_back(b_.Zeros(wanted.back()));
    Instruction* tuple = b_.Tuple(results);
    if (SameIgnoringLayout(tuple->shape(), call_.shape())) return tuple;
    return Refuse(call_, Cat("its result should be ", tuple->shape().ToStringWithoutLayout()));
  }

 private:
  bool HasExpectedForm() const {
    const int64_t arrays = (is_gradient_ ? 6 : 3) + (attrs_.has_bias ? 1 : 0);
    const int64_t results = std::ssize(call_.shape().elements()) - 1;
    const bool has_results = is_gradient_ ? results == 3 || (results == 4 && attrs_.has_bias)
                                          : results == 1 || results == 2;
    if (!has_results || call_.operand_count() != arrays + (has_lengths_ ? 2 : 0)) return false;
    return std::ranges::all_of(Sequence(call_.operand_count()), [&](int64_t i) {
      const Shape& shape = call_.operand(i)->shape();
      if (i >= arrays)
        return SameIgnoringLayout(shape,
                                  Shape(ElementType::kS32, {call_.operand(0)->shape().dim(0)}));
      return shape.is_array() && shape.rank() == (is_gradient_ && i == 3 ? 3 : 4) &&
             (i != 4 || shape.dim(0) == call_.operand(0)->shape().dim(0));
    });
  }

  Instruction* HeadsFirst(Instruction* x) {
    return attrs_.query_heads_first ? x : b_.Transpose(x, {0, 2, 1, 3});
  }

  Term IsWithin(Instruction* lengths, DimSpan dims, int64_t dimension) {
    return Term(b_, b_.Iota(Shape(ElementType::kS32, dims), dimension)) <
           Term(b_, b_.Broadcast(lengths, dims, {0}));
  }

  // cuDNN gives zeros for the queries past a sequence's end, and for those of one without keys.
  Instruction* ZeroPadding(Instruction* x) {
    if (!has_lengths_) return x;
    const Term queries(b_, call_.operand(call_.operand_count() - 2));
    const Term lengths = Select(Term(b_, call_.operands().back()) > 0, queries, queries.Like(0));
    const Term value(b_, x);
    return Select(IsWithin(lengths.value(), x->shape().dims(), attrs_.query_heads_first ? 2 : 1),
                  value, value.Like(0))
        .value();
  }

  const Instruction& call_;
  AttentionAttrs attrs_;
  bool has_lengths_;
  bool is_gradient_;
  Builder b_;
};

}  // namespace

absl::StatusOr<bool> ImportAttention(Module& module) {
  bool changed = false;
  for (Instruction* call : module.PostOrder()) {
    if (!call->Is(Opcode::kCustomCall)) continue;
    const std::string& target = call->attrs<CustomCallAttrs>().target;
    if (!target.starts_with(kPrefix) || IsExternalCustomCall(*call)) continue;
    if (target.ends_with("F8")) return Refuse(*call, "8-bit attention is not supported");
    const bool is_gradient = target.ends_with("Backward");
    FERRY_ASSIGN_OR_RETURN(const Settings settings, ReadSettings(*call, is_gradient));
    FERRY_ASSIGN_OR_RETURN(Instruction * replacement, Importer(*call, settings, is_gradient).Run());
    call->parent()->Replace(call, replacement);
    changed = true;
  }
  return changed;
}

}  // namespace ferry
