// Element types, literals, shapes and byte sizes.

#include <cmath>
#include <limits>

#include "ferry/ir/integer_ops.h"
#include "ferry/ir/limits.h"
#include "ferry/ir/literal.h"
#include "ferry/ir/shape.h"
#include "ferry/ir/text/literal_text.h"
#include "ferry/support/byte_size.h"
#include "gtest/gtest.h"

namespace ferry {
namespace {

using enum ElementType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

TEST(FloatEncoding, MatchesEachFormatsDefinition) {
  struct Case {
    ElementType type;
    uint64_t bits;
    double value;
  };
  for (const auto& [type, bits, value] : std::initializer_list<Case>{{kF16, 0x3C00, 1},
                                                                     {kF16, 0x7BFF, 65504},
                                                                     {kF16, 0x0001, 0x1p-24},
                                                                     {kF16, 0xFC00, -kInfinity},
                                                                     {kBF16, 0xC049, -3.140625},
                                                                     {kBF16, 0x0001, 0x1p-133},
                                                                     {kF8E4M3FN, 0x7E, 448},
                                                                     {kF8E4M3FN, 0x01, 0x1p-9},
                                                                     {kF8E5M2, 0x7B, 57344},
                                                                     {kF8E5M2, 0x7C, kInfinity}}) {
    EXPECT_EQ(DecodeFloat(type, bits), value) << Spelling(type);
    EXPECT_EQ(EncodeFloat(type, value), bits) << Spelling(type);
  }
}

TEST(FloatEncoding, RoundsEveryMidpointToEven) {
  for (const ElementType type : {kF8E4M3FN, kF8E5M2, kF16, kBF16}) {
    for (uint64_t low = 0; std::isfinite(DecodeFloat(type, low + 1)); ++low) {
      const double midpoint = (DecodeFloat(type, low) + DecodeFloat(type, low + 1)) / 2;
      ASSERT_EQ(EncodeFloat(type, midpoint), low + low % 2) << Spelling(type);
      ASSERT_EQ(EncodeFloat(type, std::nextafter(midpoint, 0)), low) << Spelling(type);
      ASSERT_EQ(EncodeFloat(type, std::nextafter(midpoint, kInfinity)), low + 1) << Spelling(type);
    }
  }
}

TEST(FloatEncoding, OverflowsToInfinityOrElseToNan) {
  EXPECT_EQ(EncodeFloat(kF16, 65520), 0x7C00);
  EXPECT_EQ(EncodeFloat(kBF16, -1e300), 0xFF80);
  EXPECT_EQ(EncodeFloat(kF8E4M3FN, 464), 0x7E);
  EXPECT_EQ(EncodeFloat(kF8E4M3FN, 465), 0x7F);
  EXPECT_TRUE(std::isnan(DecodeFloat(kF8E4M3FN, EncodeFloat(kF8E4M3FN, kInfinity))));
}

TEST(Literal, EveryNarrowFloatSurvivesItsText) {
  for (const ElementType type : {kF8E4M3FN, kF8E5M2, kF16, kBF16}) {
    Literal all(Shape(type, {int64_t{1} << (8 * ByteWidth(type))}));
    for (int64_t i = 0; i < all.shape().dim(0); ++i) all.SetBits(i, i);
    SourceFile file;
    WriteLiteral(all, file.text);
    Scanner in(file);
    EXPECT_TRUE(ReadLiteral(in, all.shape()) == all) << Spelling(type) << in.status();
  }
}

TEST(Literal, IntegersWrapAndExtendByTheirType) {
  EXPECT_EQ(Literal::FromInteger(kS8, 200).GetInteger(0), -56);
  EXPECT_EQ(Literal::FromInteger(kU8, -56).GetInteger(0), 200);
  EXPECT_EQ(Literal::FromInteger(kPred, 256).GetInteger(0), 1);
  EXPECT_EQ(Literal::FromInteger(kU64, -1).GetDouble(0), 0x1p64);
}

TEST(Literal, WritingLeavesCopiesAlone) {
  const Literal original(Shape(kC64, {2}));
  Literal copy = original;
  copy.SetComplex(1, {1, -2});
  EXPECT_EQ(copy.GetComplex(1), std::complex<double>(1, -2));
  EXPECT_EQ(copy.Reinterpret(Shape(kF32, {4})).GetDouble(3), -2);
  EXPECT_FALSE(copy.IsSplat());
  EXPECT_TRUE(original.IsSplat());
}

TEST(Literal, ComparesBits) {
  EXPECT_TRUE(Literal::FromDouble(kF32, NAN) == Literal::FromDouble(kF32, NAN));
  EXPECT_FALSE(Literal::FromDouble(kF32, 0.0) == Literal::FromDouble(kF32, -0.0));
}

TEST(IntegerOperations, DefineDivisionEverywhere) {
  const auto divide = [](ElementType type, int64_t a, int64_t b) {
    return EvaluateIntegerOperation(Opcode::kDivide, {}, type, type, {a, b});
  };
  EXPECT_EQ(divide(kS32, -7, 2), -3);
  EXPECT_EQ(divide(kS8, -128, -1), -128);
  EXPECT_EQ(divide(kS32, 5, 0), -1);
  EXPECT_EQ(divide(kU8, 5, 0), 255);
  EXPECT_EQ(ClampStart(kS64, -1, 9), 0);
  EXPECT_EQ(ClampStart(kU64, -1, 9), 9);
}

TEST(Shape, NumbersLeavesDepthFirst) {
  const Shape pair = Shape::Tuple({Shape(kF32, {2, 3}), Shape::Token()});
  const Shape nested = Shape::Tuple({pair, Shape(), Shape::Scalar(kS16)});
  EXPECT_EQ(nested.LeafIndices(), (std::vector<ShapeIndex>{{0, 0}, {0, 1}, {2}}));
  EXPECT_EQ(nested.LeafNumber({2}), 2);
  EXPECT_EQ(nested.byte_size(), 26);
  EXPECT_EQ(nested.WithSpace(MemorySpace::kHost).ToString(),
            "((f32[2,3]{1,0:S(5)}, token[]), (), s16[]{:S(5)})");
}

TEST(Shape, EqualityCountsLayoutsButNotHowTheyWereGiven) {
  const Shape plain(kF32, {2, 3});
  Shape laid_out = plain;
  laid_out.SetMinorToMajor({1, 0});
  EXPECT_TRUE(laid_out == plain);
  laid_out.SetMinorToMajor({0, 1});
  EXPECT_FALSE(laid_out == plain);
  EXPECT_TRUE(SameIgnoringLayout(laid_out, plain));
  EXPECT_FALSE(SameIgnoringLayout(Shape::Token(), Shape()));
}

TEST(Shape, IsValidUpToEachLimit) {
  EXPECT_FALSE(FindShapeFault(Shape(kF32, Dims(kMaxRank, 1))));
  EXPECT_TRUE(FindShapeFault(Shape(kF32, Dims(kMaxRank + 1, 1))));
  EXPECT_FALSE(FindShapeFault(Shape(kF32, {kMaxBytes / 4})));
  EXPECT_TRUE(FindShapeFault(Shape(kF32, {kMaxBytes / 4 + 1})));
  Shape nested = Shape::Token();
  for (int depth = 0; depth < kMaxTupleDepth; ++depth) nested = Shape::Tuple({nested});
  EXPECT_FALSE(FindShapeFault(nested));
  EXPECT_TRUE(FindShapeFault(Shape::Tuple({nested})));
}

TEST(Dims, PermuteTakesFromThePositionsGiven) {
  EXPECT_EQ(Permute({10, 20, 30}, {1, 2, 0}), (Dims{20, 30, 10}));
  EXPECT_EQ(InversePermutation({1, 2, 0}), (Dims{2, 0, 1}));
  EXPECT_EQ(RowMajorStrides({2, 3, 4}), (Dims{12, 4, 1}));
}

TEST(ByteSize, ReadsBinaryAndDecimalUnits) {
  EXPECT_EQ(ParseByteSize("1.5GiB"), 1'610'612'736);
  EXPECT_EQ(ParseByteSize("2 MB"), 2'000'000);
  EXPECT_EQ(ParseByteSize("7"), 7);
  for (const char* binary : {"5G", "5g", "5Gi", "5gib", " 5 GiB ", "5120M"}) {
    EXPECT_EQ(ParseByteSize(binary), int64_t{5} << 30) << binary;
  }
  for (const char* decimal : {"5gb", "5GB", "5e9", "0.005TB", "5000000kB"}) {
    EXPECT_EQ(ParseByteSize(decimal), 5'000'000'000) << decimal;
  }
  EXPECT_EQ(ParseByteSize("1TiB"), int64_t{1} << 40);
  for (const char* bad :
       {"", "GiB", "-1B", "5Q", "1,5G", "5Gbit", "inf", "nan", "99999999999GiB"}) {
    EXPECT_EQ(ParseByteSize(bad), std::nullopt) << bad;
  }
  EXPECT_EQ(FormatByteSize(1536), "1.50 KiB");
}

}  // namespace
}  // namespace ferry
