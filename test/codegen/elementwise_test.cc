// Elementwise operations on edge values and random bits, against the reference interpreter.
#include "ferry/codegen/scalar/elementwise.h"

#include <cmath>
#include <random>

#include "ferry/ir/interpreter.h"
#include "test/codegen/kernel_harness.h"

namespace ferry {
namespace {

using enum ElementType;
using enum Opcode;
using harness::OrDie;

constexpr std::array kIntegers = {kS8, kS16, kS32, kS64, kU8, kU16, kU32, kU64};
constexpr std::array kFloats = {kF8E4M3FN, kF8E5M2, kF16, kBF16, kF32, kF64};
constexpr int64_t kEdgeCount = 48;
constexpr int64_t kCount = 4096;

constexpr double kEdges[] = {0,      0.5,    0.49999997, 1,      1 + 0x1p-8 + 0x1p-40,
                             1.5,    2,      2.5,        3,      88.7,
                             100,    127,    128,        464,    709.7,
                             740,    65520,  0x1p31,     0x1p63, 1e-40,
                             1e-310, 3.4e38, HUGE_VAL,   NAN};

void SetEdge(Literal& literal, int64_t position, int64_t edge) {
  const ElementType type = literal.shape().type();
  const int64_t sign = edge % 2 == 0 ? 1 : -1;
  if (IsFloat(type)) {
    literal.SetDouble(position, std::copysign(kEdges[edge / 2], static_cast<double>(sign)));
    return;
  }
  const uint64_t bits = 8 * ByteWidth(type);
  const uint64_t least = uint64_t{1} << (bits - 1);
  const std::array<uint64_t, 8> edges = {0, 1, 2, 3, bits - 1, bits, least - 1, least};
  literal.SetBits(position, sign * edges[edge / 2 % edges.size()]);
}

// The first two operands pair every edge with every other. Then come any bits, and usual numbers.
Literal MakeOperand(ElementType type, int64_t number) {
  Literal literal(Shape(type, {kCount}));
  std::mt19937_64 random(number);
  for (int64_t i = 0; i < kCount; ++i) {
    if (type == kPred) {
      literal.SetBits(i, random() % 2);
    } else if (i < kEdgeCount * kEdgeCount && number < 2) {
      SetEdge(literal, i, number == 0 ? i % kEdgeCount : i / kEdgeCount);
    } else if (i % 2 == 0 || !IsFloat(type)) {
      literal.SetBits(i, random());
    } else {
      literal.SetDouble(i, std::normal_distribution<>(0, 3)(random));
    }
  }
  return literal;
}

struct Case {
  Opcode opcode;
  ElementType operand_type;
  ElementType result_type;
  Attributes attributes = NoAttrs{};
};

// In units in the last place.
double Tolerance(const Case& test) {
  if (!HasTrait(test.opcode, kExpensive)) return 0;
  return ByteWidth(test.result_type) < 4 ? 1 : 4;
}

bool Agree(const Literal& got, const Literal& want, int64_t i, double tolerance) {
  const ElementType type = want.shape().type();
  if (got.GetBits(i) == want.GetBits(i)) return true;
  if (!IsFloat(type)) return false;
  const double a = got.GetDouble(i);
  const double b = want.GetDouble(i);
  if (!std::isfinite(a) || !std::isfinite(b)) return std::isnan(a) && std::isnan(b);
  const double last_place =
      std::max(std::ldexp(std::abs(b), -InfoOf(type).mantissa_bits), DecodeFloat(type, 1));
  return std::signbit(a) == std::signbit(b) && std::abs(a - b) <= tolerance * last_place;
}

const Instruction& MakeInstruction(Computation& computation, const Case& test) {
  Instructions operands;
  for (int i = 0; i < InfoOf(test.opcode).operand_count; ++i) {
    operands.push_back(computation.AddParameter(Shape(test.operand_type, {kCount})));
  }
  return *computation.Add(test.opcode, Shape(test.result_type, {kCount}), operands,
                          test.attributes);
}

KernelLaunch EmitKernel(KernelBuilder& b, const Instruction& instruction, int64_t lanes) {
  const std::vector<KernelArgument> arguments(instruction.operand_count() + 1);
  return b.Kernel("test", arguments, {.blocks = kCount / lanes}, [&](ValueSpan pointers) {
    const Value index = b.BlockId() * lanes;
    Elements operands;
    for (const Instruction* operand : instruction.operands()) {
      operands.push_back(
          LoadElement(operand->shape().type(), lanes, pointers[operands.size()], index));
    }
    StoreElement(EmitElementwise(instruction, operands), pointers.back(), index);
  });
}

void CheckKernel(const std::vector<KernelImage>& images, const KernelLaunch& launch,
                 const Instruction& instruction, const Case& test) {
  std::vector<Literal> operands;
  operands.reserve(instruction.operand_count());
  for (int i = 0; i < instruction.operand_count(); ++i) {
    operands.push_back(MakeOperand(test.operand_type, i));
  }
  const Literal want = OrDie(Interpret(instruction, operands))[0];
  Literal got(want.shape());
  std::vector<Literal*> buffers;
  buffers.reserve(operands.size() + 1);
  for (Literal& operand : operands) buffers.push_back(&operand);
  buffers.push_back(&got);
  harness::Launch(images, launch, buffers);
  for (int64_t i = 0; i < kCount; ++i) {
    ASSERT_TRUE(Agree(got, want, i, Tolerance(test)))
        << Spelling(test.opcode) << " from " << Spelling(test.operand_type) << " to "
        << Spelling(test.result_type) << " of " << operands.front().GetDouble(i) << ", "
        << operands.back().GetDouble(i) << " is " << got.GetDouble(i) << ", expected "
        << want.GetDouble(i);
  }
}

class ElementwiseTest : public testing::TestWithParam<const char*> {
 protected:
  void Add(std::initializer_list<Opcode> opcodes, absl::Span<const ElementType> types) {
    for (const Opcode opcode : opcodes) {
      for (const ElementType type : types) cases_.push_back({opcode, type, type});
    }
  }

  // Vectors on the CPU and scalars on simt, so that both are checked. GPU code is only compiled.
  void Check() {
    KernelBuilder b(harness::TargetNamed(GetParam()));
    const bool is_simt = b.target().kind == Target::Kind::kSimt;
    Module module("test");
    std::vector<const Instruction*> instructions;
    for (const Case& test : cases_) {
      instructions.push_back(&MakeInstruction(*module.AddComputation("case"), test));
      EmitKernel(b, *instructions.back(), is_simt ? 1 : b.target().uses_gpu_kernels() ? 2 : 8);
    }
    ASSERT_TRUE(b.status().ok()) << b.status();
    if (b.target().uses_gpu_kernels() && !is_simt) {
      const auto images = CompileImages(*MakeBackend(b.target()), b);
      if (absl::IsNotFound(images.status())) GTEST_SKIP() << images.status();
      EXPECT_TRUE(images.ok()) << images.status();
      return;
    }
    const std::vector<KernelImage> images = harness::Compile(b);
    for (size_t i = 0; i < cases_.size(); ++i) {
      CheckKernel(images, b.kernels()[i].launch, *instructions[i], cases_[i]);
    }
  }

  std::vector<Case> cases_;
};

TEST_P(ElementwiseTest, Integers) {
  Add({kAbs,
       kNegate,
       kSign,
       kNot,
       kAnd,
       kOr,
       kXor,
       kCountLeadingZeros,
       kPopcnt,
       kShiftLeft,
       kShiftRightLogical,
       kShiftRightArithmetic,
       kMultiplyHigh,
       kAdd,
       kSubtract,
       kMultiply,
       kDivide,
       kRemainder,
       kPower,
       kMaximum,
       kMinimum,
       kClamp},
      {kS8, kU16, kS32, kU64});
  Add({kNot, kAnd, kOr, kXor, kAdd, kMultiply, kMaximum, kMinimum, kClamp}, {kPred});
  Check();
}

TEST_P(ElementwiseTest, ExactFloatOperations) {
  Add({kAbs, kNegate, kSign, kCeil, kFloor, kRoundNearestAfz, kRoundNearestEven, kAdd, kSubtract,
       kMultiply, kMaximum, kMinimum, kClamp, kFma},
      kFloats);
  for (const ElementType type : kFloats) {
    cases_.push_back({kIsFinite, type, kPred});
    for (const ReducePrecisionAttrs attrs : {ReducePrecisionAttrs{5, 10}, {8, 2}, {3, 0}}) {
      cases_.push_back({kReducePrecision, type, type, attrs});
    }
  }
  Check();
}

TEST_P(ElementwiseTest, InlineFunctions) {
  Add({kDivide, kSqrt, kRsqrt, kExponential, kExponentialMinusOne, kLog, kLogPlusOne, kLogistic,
       kTanh},
      {kF16, kBF16, kF32, kF64});
  Add({kErf, kPower}, {kBF16, kF32});
  Check();
}

TEST_P(ElementwiseTest, LibraryFunctions) {
  Add({kAcos, kAcosh, kAsin, kAsinh, kAtanh, kAtan2, kCbrt, kCosh, kCosine, kSine, kSinh, kTan,
       kRemainder, kExp2, kLog2},
      {kF32, kF64});
  Add({kErf, kPower}, {kF64});
  Check();
}

TEST_P(ElementwiseTest, Comparisons) {
  using enum Comparison;
  for (const Comparison direction : {kEq, kNe, kLt, kLe, kGt, kGe}) {
    for (const ElementType type : {kPred, kS16, kU32, kBF16, kF32}) {
      cases_.push_back({kCompare, type, kPred, CompareAttrs{direction, false}});
      if (IsFloat(type)) cases_.push_back({kCompare, type, kPred, CompareAttrs{direction, true}});
    }
  }
  Check();
}

TEST_P(ElementwiseTest, Conversions) {
  std::vector<ElementType> types = {kPred};
  types.insert(types.end(), kIntegers.begin(), kIntegers.end());
  types.insert(types.end(), kFloats.begin(), kFloats.end());
  for (const ElementType from : types) {
    for (const ElementType to : types) cases_.push_back({kConvert, from, to});
  }
  Check();
}

INSTANTIATE_TEST_SUITE_P(, ElementwiseTest,
                         testing::Values("host", "simt32", "sm_75", "sm_90a", "gfx90a"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace ferry
