#include "ferry/api/arrays/random_arguments.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <initializer_list>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ferry/ir/custom_calls.h"
#include "ferry/ir/diagnostics.h"
#include "ferry/support/byte_size.h"
#include "ferry/support/physical_memory.h"
#include "ferry/support/strings.h"
#include "ferry/support/thread_pool.h"

namespace ferry {
namespace {

using InstructionSet = absl::flat_hash_set<const Instruction*>;

// Larger arrays are drawn from a pool of this many elements, since rounding is the slow part.
constexpr int64_t kPoolSize = int64_t{1} << 16;
constexpr uint64_t kIntegerLimit = 8;
constexpr double kDiagonal = 3;

// SplitMix64: number `position` of the stream `seed`.
uint64_t Draw(uint64_t seed, uint64_t position) {
  uint64_t x = seed + (position + 1) * 0x9E3779B97F4A7C15;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

bool PassesSignOn(const Instruction& op) {
  if (op.Is(Opcode::kMultiply) && op.operand(0) == op.operand(1)) return false;
  if (op.Is(Opcode::kAbs) || op.Is(Opcode::kExponential)) return false;
  return op.Has(kElementwise) || op.Has(kMovesData) || IsAnnotation(op);
}

// What reaches the first operand of any of `opcodes` through elementwise operations, moves and the
// parameters of calls.
InstructionSet Feeding(const Module& module, std::initializer_list<Opcode> opcodes) {
  Instructions pending;
  absl::flat_hash_map<const Computation*, Instructions> callers;
  for (Instruction* op : module.PostOrder()) {
    if (std::ranges::count(opcodes, op->opcode()) > 0) pending.push_back(op->operand(0));
    if (op->Is(Opcode::kCall) || op->Is(Opcode::kFusion)) callers[op->callee()].push_back(op);
  }
  InstructionSet reached;
  while (!pending.empty()) {
    const Instruction* op = pending.back();
    pending.pop_back();
    if (!reached.insert(op).second) continue;
    if (PassesSignOn(*op))
      pending.insert(pending.end(), op->operands().begin(), op->operands().end());
    if (!op->Is(Opcode::kParameter)) continue;
    for (const Instruction* call : callers[op->parent()]) {
      pending.push_back(call->operand(op->parameter_number()));
    }
  }
  return reached;
}

// A 4-bit integer is a weight, not an index, and so takes all its values.
uint64_t IntegerLimit(ElementType type) {
  if (IsPacked(type)) return 16;
  return type == ElementType::kPred ? 2 : kIntegerLimit;
}

Literal RandomPool(const Shape& shape, uint64_t seed, bool positive) {
  const ElementType type = shape.type();
  Literal pool(Shape(type, {std::min(shape.element_count(), kPoolSize)}));
  const double scale = shape.rank() < 2 ? 1 : 1 / std::sqrt(shape.dim(shape.rank() - 2));
  const auto real = [&](int64_t position) {
    const double unit = std::ldexp(static_cast<double>(Draw(seed, position)), -64);
    return scale * (positive ? 0.125 + 0.875 * unit : 2 * unit - 1);
  };
  const uint64_t limit = IntegerLimit(type);
  positive |= type == ElementType::kF8E8M0FNU;  // It has no other numbers.
  for (int64_t i = 0; i < pool.shape().dim(0); ++i) {
    if (IsComplex(type)) {
      pool.SetComplex(i, {real(2 * i), real(2 * i + 1)});
    } else if (IsFloat(type)) {
      pool.SetDouble(i, real(i));
    } else {
      pool.SetBits(i, Draw(seed, i) % limit);
    }
  }
  return pool;
}

// Elements of an array that is larger than its pool, from number `first` on.
void DrawFromPool(const Literal& pool, uint64_t seed, int64_t first, absl::Span<std::byte> to) {
  const int width = ByteWidth(pool.shape().type());
  const std::byte* from = pool.bytes().data();
  const auto fill = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      std::memcpy(to.data() + i * width, from + Draw(~seed, first + i) % kPoolSize * width, width);
    }
  };
  ParallelFor(std::ssize(to) / width, fill, kPoolSize);
}

Literal RandomArray(const Shape& shape, uint64_t seed, bool positive) {
  const Literal pool = RandomPool(shape, seed, positive);
  if (shape.element_count() <= kPoolSize) return pool.Reinterpret(shape);
  Literal array(shape);
  DrawFromPool(pool, seed, 0, array.mutable_bytes());
  return array;
}

void StrengthenDiagonals(Literal& matrices) {
  const Shape& shape = matrices.shape();
  if (shape.rank() < 2 || shape.dim(shape.rank() - 2) != shape.dims().back()) return;
  const int64_t n = shape.dims().back();
  for (int64_t row = 0; row * n < shape.element_count(); ++row) {
    const int64_t at = row * n + row % n;
    matrices.SetDouble(at, kDiagonal + matrices.GetComplex(at).real());
  }
}

ArraySource RandomSource(const Shape& shape, uint64_t seed, bool positive, bool solved) {
  if (shape.is_token()) return SourceOf(Literal());
  ArraySource source = {shape, [=] {
                          Literal array = RandomArray(shape, seed, positive);
                          if (solved) StrengthenDiagonals(array);
                          return array;
                        }};
  if (solved || IsPacked(shape.type()) || shape.element_count() <= kPoolSize) return source;
  source.read_part = [=](int64_t offset, absl::Span<std::byte> bytes) {
    DrawFromPool(RandomPool(shape, seed, positive), seed, offset / ByteWidth(shape.type()), bytes);
    return absl::OkStatus();
  };
  return source;
}

}  // namespace

std::vector<ArraySource> RandomSources(const Module& module, uint64_t seed) {
  using enum Opcode;
  const InstructionSet positive = Feeding(module, {kSqrt, kRsqrt, kLog, kPower});
  const InstructionSet solved = Feeding(module, {kCholesky, kTriangularSolve});
  std::vector<ArraySource> leaves;
  for (const Instruction* parameter : module.entry()->parameters()) {
    for (const Shape& shape : parameter->shape().Leaves()) {
      leaves.push_back(RandomSource(shape, Draw(seed, leaves.size()), positive.contains(parameter),
                                    solved.contains(parameter)));
    }
  }
  return leaves;
}

absl::StatusOr<std::vector<Literal>> RandomArguments(const Module& module, uint64_t seed) {
  int64_t room = PhysicalMemoryBytes();
  for (const Instruction* parameter : module.entry()->parameters()) {
    for (const Shape& shape : parameter->shape().Leaves()) {
      room -= shape.element_count() * ByteWidth(shape.type());
    }
    if (room < 0) {
      return ErrorAt(*parameter,
                     Cat("the arguments up to this one do not fit in this machine's ",
                         FormatByteSize(PhysicalMemoryBytes()),
                         " of memory; with a spill directory they need not"),
                     absl::StatusCode::kResourceExhausted);
    }
  }
  return ReadAll(RandomSources(module, seed));
}

}  // namespace ferry
