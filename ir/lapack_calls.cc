#include "ferry/ir/lapack_calls.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "ferry/ir/custom_calls.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

using enum LapackRoutine;

std::optional<LapackDescriptor> ParseTarget(const Instruction& op) {
  static constexpr std::array<std::pair<char, ElementType>, 4> kTypes = {{
      {'s', ElementType::kF32},
      {'d', ElementType::kF64},
      {'c', ElementType::kC64},
      {'z', ElementType::kC128},
  }};
  if (!op.Is(Opcode::kCustomCall)) return std::nullopt;
  std::string_view target = op.attrs<CustomCallAttrs>().target;
  if (target.starts_with(kTransposedPrefix)) target.remove_prefix(kTransposedPrefix.size());
  if (!target.starts_with("lapack_") || IsExternalCustomCall(op)) return std::nullopt;
  for (const auto& [letter, type] : kTypes) {
    for (int i = 0; i < kLapackRoutineCount; ++i) {
      const auto routine = static_cast<LapackRoutine>(i);
      const std::string_view name = LapackName(routine, IsComplex(type));
      if (target == Cat("lapack_", std::string(1, letter), name, "_ffi")) {
        return LapackDescriptor{routine, type};
      }
    }
  }
  return std::nullopt;
}

// Reads a backend_config such as `{left = true, uplo = 76 : ui8}`.
class Settings {
 public:
  explicit Settings(const Instruction& call) : call_(call), text_(BackendConfig(call)) {}

  std::optional<int64_t> Number(std::string_view name) const {
    for (const absl::string_view entry : absl::StrSplit(text_, absl::ByAnyChar("{},"))) {
      const std::vector<absl::string_view> words =
          absl::StrSplit(entry, absl::ByAnyChar(" =:"), absl::SkipEmpty());
      if (words.size() < 2 || FromAbsl(words[0]) != name) continue;
      if (int64_t value = 0; absl::SimpleAtoi(words[1], &value)) return value;
      if (words[1] == "true" || words[1] == "false") return words[1] == "true";
    }
    return std::nullopt;
  }

  void Letter(std::string_view name, std::string_view allowed, char& letter) {
    const std::optional<int64_t> code = Number(name);
    if (code && std::ranges::count(allowed, *code) > 0) {
      letter = static_cast<char>(*code);
    } else {
      Refuse(name, Cat("the code of one of the letters ", allowed));
    }
  }

  bool Flag(std::string_view name) {
    if (!Number(name)) Refuse(name, "true or false");
    return Number(name).value_or(0) != 0;
  }

  void Expect(std::string_view name, int64_t value) {
    if (Number(name) != value) Refuse(name, Cat(value));
  }

  const absl::Status& status() const { return status_; }

 private:
  void Refuse(std::string_view name, std::string_view expected) {
    status_.Update(ErrorAt(call_, Cat("the backend_config of '", call_.name(), "' must give '",
                                      name, "' as ", expected)));
  }

  const Instruction& call_;
  std::string text_;
  absl::Status status_;
};

absl::Status ReadSettings(const Instruction& op, LapackDescriptor& call) {
  Settings settings(op);
  switch (call.routine) {
    case kOrmqr:
      call.side = settings.Flag("left") ? 'L' : 'R';
      if (settings.Flag("transpose")) call.operation = IsComplex(call.type) ? 'C' : 'T';
      break;
    case kSyevd:
      settings.Letter("mode", "NV", call.vectors);
      [[fallthrough]];
    case kSytrd:
    case kPotrf:
      settings.Letter("uplo", "LU", call.triangle);
      break;
    case kGesdd:
    case kGesvd:
      settings.Letter("mode", "ASN", call.vectors);
      break;
    case kGeev:
      settings.Letter("compute_left", "NV", call.left_vectors);
      settings.Letter("compute_right", "NV", call.vectors);
      break;
    case kGees:
      settings.Letter("mode", "NV", call.vectors);
      settings.Expect("sort", 'N');
      break;
    case kGehrd:
      settings.Expect("low", 1);
      settings.Expect("high", call.n);
      break;
    case kTrsm:
      settings.Letter("side", "LR", call.side);
      settings.Letter("uplo", "LU", call.triangle);
      settings.Letter("trans_x", "NTC", call.operation);
      settings.Letter("diag", "NU", call.diagonal);
      break;
    default:
      break;
  }
  return settings.status();
}

Shape Batched(const Shape& member, DimSpan batch, bool is_transposed) {
  Dims dims = member.dims();
  if (is_transposed) std::ranges::reverse(dims);
  return {member.type(), Joined(batch, dims)};
}

absl::Status CheckShapes(const Instruction& op, const LapackDescriptor& call, DimSpan batch) {
  const LapackSignature signature = SignatureOf(call);
  const auto check = [&](std::string_view role, const std::vector<Shape>& found,
                         std::vector<Shape> expected) {
    for (Shape& it : expected) it = Batched(it, batch, IsTransposedLapackCall(op));
    const Shape all = Shape::Tuple(std::move(expected));
    if (SameIgnoringLayout(Shape::Tuple(found), all)) return absl::OkStatus();
    return ErrorAt(op, Cat("the ", role, " of '", op.name(), "' are ",
                           Shape::Tuple(found).ToStringWithoutLayout(), ", expected ",
                           all.ToStringWithoutLayout()));
  };
  std::vector<Shape> operands;
  for (const Instruction* operand : op.operands()) operands.push_back(operand->shape());
  FERRY_RETURN_IF_ERROR(check("operands", operands, signature.operands));
  return check("results", op.shape().is_tuple() ? op.shape().elements() : std::vector{op.shape()},
               signature.results);
}

bool HasRoomForReflectors(const LapackDescriptor& call) {
  if (call.routine == kOrgqr) return call.m >= call.n && call.n >= call.reflectors;
  return call.routine != kOrmqr ||
         call.reflectors <= std::min(call.reflector_columns, call.side == 'L' ? call.m : call.n);
}

}  // namespace

bool IsLapackCall(const Instruction& op) { return ParseTarget(op).has_value(); }

bool IsTransposedLapackCall(const Instruction& op) {
  return IsLapackCall(op) && op.attrs<CustomCallAttrs>().target.starts_with(kTransposedPrefix);
}

absl::StatusOr<LapackDescriptor> DescribeLapackCall(const Instruction& op) {
  LapackDescriptor call = ParseTarget(op).value();
  const std::vector<Shape> expected = SignatureOf(call).operands;
  const auto last_matrix = std::ranges::find(expected.rbegin(), expected.rend(), 2, &Shape::rank);
  const int64_t main = expected.rend() - last_matrix - 1;
  if (op.operand_count() != std::ssize(expected) || op.operand(main)->shape().rank() < 2) {
    return ErrorAt(op, Cat("'", op.name(), "' must have ", expected.size(),
                           " operands, with matrices as operand ", main));
  }
  const int64_t columns_at = IsTransposedLapackCall(op) ? 2 : 1;
  // Zero if the shape has no such dimension, which CheckShapes then reports.
  const auto from_end = [](const Shape& shape, int64_t place) {
    return shape.rank() >= place ? shape.dim(shape.rank() - place) : 0;
  };
  const Shape& matrices = op.operand(main)->shape();
  const DimSpan batch = DimSpan(matrices.dims()).first(matrices.rank() - 2);
  call.batch = Product(batch);
  call.m = from_end(matrices, 3 - columns_at);
  call.n = from_end(matrices, columns_at);
  FERRY_RETURN_IF_ERROR(ReadSettings(op, call));
  if (call.routine == kOrgqr || call.routine == kOrmqr) {
    call.reflectors = from_end(op.operand(1)->shape(), 1);
    call.reflector_columns = from_end(op.operand(0)->shape(), columns_at);
  }
  if (call.routine == kGesdd || call.routine == kGesvd) {
    // With no vectors to compute, their unused arrays may have either size.
    const std::vector<Shape> results = op.shape().Leaves();
    call.has_square_vectors =
        call.vectors == 'A' ||
        (call.vectors == 'N' && results.size() > 3 && from_end(results[2], columns_at) == call.m &&
         from_end(results[3], 3 - columns_at) == call.n);
  }
  FERRY_RETURN_IF_ERROR(CheckShapes(op, call, batch));
  if (!HasRoomForReflectors(call)) {
    return ErrorAt(op, Cat("'", op.name(), "' has more reflectors or columns than its rows allow"));
  }
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  if (std::max({call.m, call.n, call.m * call.n}) > kMost) {
    return ErrorAt(op, Cat("a matrix of '", op.name(), "' has ", call.m, " by ", call.n,
                           " elements, expected at most ", kMost, " in all"));
  }
  return call;
}

}  // namespace ferry
