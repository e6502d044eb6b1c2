#include "ferry/passes/analysis/kernels/gemm_epilogue.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "ferry/passes/analysis/dependencies.h"
#include "ferry/passes/analysis/queries.h"

namespace ferry {
namespace {

using enum Opcode;

constexpr size_t kMaxGeluInstructions = 16;

bool IsPlain(const Instruction& instruction) {
  return IsOnDevice(instruction) && !HasControlEdges(instruction);
}

Instruction* OnlyUser(const Instruction& value) {
  if (value.is_root() || value.users().size() != 1) return nullptr;
  return IsPlain(*value.users()[0]) ? value.users()[0] : nullptr;
}

// The operand of a binary `user` that is not `value`, or null if both are.
Instruction* OtherOperand(const Instruction& user, const Instruction& value) {
  Instruction* other = user.operand(user.operand(0) == &value ? 1 : 0);
  return other == &value ? nullptr : other;
}

bool IsBias(const Instruction& value, int64_t rows) {
  if (!IsOnDevice(value, kBroadcast) || value.operand(0)->shape().element_count() != rows) {
    return false;
  }
  const Dims strides = RowMajorStrides(value.shape().dims());
  const Shape& vector = value.operand(0)->shape();
  return Permute(strides, value.dimensions()) == RowMajorStrides(vector.dims());
}

// The coefficients of x^i t^j, where t is the tanh in GELU.
using Polynomial = std::array<std::array<double, 4>, 2>;

std::optional<Polynomial> Combine(Opcode opcode, const Polynomial& p, const Polynomial& q) {
  Polynomial result = {};
  for (size_t j = 0; j < p.size(); ++j) {
    for (size_t i = 0; i < p[j].size(); ++i) {
      if (opcode == kAdd) result[j][i] = p[j][i] + q[j][i];
      for (size_t term = 0; opcode == kMultiply && term < q.size() * q[0].size(); ++term) {
        const size_t of_t = term / q[0].size();
        const size_t of_x = term % q[0].size();
        const double product = p[j][i] * q[of_t][of_x];
        if (product == 0) continue;
        if (j + of_t >= p.size() || i + of_x >= p[j].size()) return std::nullopt;
        result[j + of_t][i + of_x] += product;
      }
    }
  }
  return result;
}

// Finds x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2, however its terms are arranged.
class GeluMatcher {
 public:
  explicit GeluMatcher(const Instruction& x)
      : x_(x),
        // Up to two constants that were rounded to the type, or written with seven digits.
        tolerance_(std::max(1e-6, std::ldexp(1.0, -InfoOf(x.shape().type()).mantissa_bits))) {
    known_[&x] = {{{0, 1}}};
  }

  // Its instructions, or none.
  Instructions Match() && {
    Instructions pending = x_.users();
    for (size_t next = 0; next < pending.size() && members_.size() < kMaxGeluInstructions; ++next) {
      Instruction* user = pending[next];
      const std::optional<Polynomial> value = known_.contains(user) ? std::nullopt : ValueOf(*user);
      if (!value) continue;
      if (IsNear(*value, {{{0, 0.5}, {0, 0.5}}})) return EndingIn(user);
      known_[user] = *value;
      members_.push_back(user);
      pending.insert(pending.end(), user->users().begin(), user->users().end());
    }
    return {};
  }

 private:
  bool IsNear(const Polynomial& found, const Polynomial& expected) const {
    const auto close = [&](double x, double y) { return std::abs(x - y) <= tolerance_ * y; };
    return std::ranges::equal(found[0], expected[0], close) &&
           std::ranges::equal(found[1], expected[1], close);
  }

  std::optional<Polynomial> OperandValue(const Instruction& operand) const {
    if (const auto found = known_.find(&operand); found != known_.end()) return found->second;
    const std::optional<double> constant =
        operand.Is(kBroadcast) ? RealSplat(operand) : std::nullopt;
    return constant ? std::optional(Polynomial{{{*constant}}}) : std::nullopt;
  }

  std::optional<Polynomial> ValueOf(const Instruction& user) const {
    if (!IsPlain(user)) return std::nullopt;
    const std::optional<Polynomial> first = OperandValue(*user.operand(0));
    if (first && user.Is(kTanh)) {
      const double scale = std::sqrt(2 / std::numbers::pi);
      if (IsNear(*first, {{{0, scale, 0, 0.044715 * scale}}})) return Polynomial{{{}, {1}}};
    }
    if (!first || !(user.Is(kAdd) || user.Is(kMultiply))) return std::nullopt;
    const std::optional<Polynomial> second = OperandValue(*user.operand(1));
    return second ? Combine(user.opcode(), *first, *second) : std::nullopt;
  }

  Instructions EndingIn(Instruction* last) {
    const auto is_inside = [&](const Instruction* user) {
      return user == last || known_.contains(user);
    };
    const auto is_private = [&](const Instruction* value) {
      return !value->is_root() && !value->users().empty() &&
             std::ranges::all_of(value->users(), is_inside);
    };
    if (!is_private(&x_) || !std::ranges::all_of(members_, is_private)) return {};
    members_.push_back(last);
    return members_;
  }

  const Instruction& x_;
  double tolerance_;
  absl::flat_hash_map<const Instruction*, Polynomial> known_;
  Instructions members_;
};

// Whether `user` of `value` could be added to `epilogue`.
bool Extend(Epilogue& epilogue, const Instruction& value, const Instruction& user, int64_t rows) {
  if (user.Is(kReshape)) return true;
  Instruction* other = user.Is(kAdd) ? OtherOperand(user, value) : nullptr;
  if (other == nullptr) return false;
  Instruction*& term = IsBias(*other, rows) ? epilogue.bias : epilogue.addend;
  if (term != nullptr) return false;
  term = other;
  return true;
}

}  // namespace

std::vector<Epilogue> EpiloguesOf(const Instruction& product, int64_t rows) {
  std::vector<Epilogue> epilogues;
  Epilogue epilogue;
  const Instruction* value = &product;
  Instruction* user = OnlyUser(*value);
  for (; user != nullptr && Extend(epilogue, *value, *user, rows); user = OnlyUser(*value)) {
    epilogue.members.push_back(user);
    if (user->Is(kAdd)) epilogues.push_back(epilogue);
    value = user;
  }
  if (!IsFloat(value->shape().type())) return epilogues;
  if (const Instructions gelu = GeluMatcher(*value).Match(); !gelu.empty()) {
    epilogue.members.insert(epilogue.members.end(), gelu.begin(), gelu.end());
    epilogue.activation = GemmActivation::kGelu;
  }
  if (epilogue.activation != GemmActivation::kNone) epilogues.push_back(epilogue);
  return epilogues;
}

}  // namespace ferry
