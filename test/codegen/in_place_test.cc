// Scatters and sorts. The values are small integers, so that any order of updates gives the same
// result, and so that sorts meet ties.
#include <map>
#include <random>

#include "ferry/codegen/kernel_compiler.h"
#include "ferry/ir/interpreter.h"
#include "ferry/ir/parser.h"
#include "ferry/support/strings.h"
#include "test/codegen/kernel_harness.h"

namespace ferry {
namespace {

using harness::OrDie;

Literal RandomIntegers(const Shape& shape, int64_t least, int64_t most, std::mt19937_64& random) {
  Literal literal(shape);
  std::uniform_int_distribution<int64_t> distribution(least, most);
  for (int64_t i = 0; i < shape.element_count(); ++i) {
    literal.SetInteger(i, distribution(random));
    if (IsComplex(shape.type()))
      literal.SetComplex(i, literal.GetComplex(i) * std::complex(1., 2.));
  }
  return literal;
}

// Sorts by the first array. The interpreter would take seconds over rows that span several tiles.
std::vector<Literal> StableSort(const Instruction& sort, const std::vector<Literal>& arrays) {
  const Shape& shape = arrays[0].shape();
  const int64_t dimension = sort.attrs<SortAttrs>().dimension;
  const int64_t stride = RowMajorStrides(shape.dims())[dimension];
  const bool ascends = sort.callee()->root()->attrs<CompareAttrs>().direction == Comparison::kLt;
  std::vector<Literal> sorted = arrays;
  for (int64_t first = 0; first < shape.element_count(); ++first) {
    if (first / stride % shape.dim(dimension) != 0) continue;
    std::multimap<double, int64_t> row;  // Keeps equal keys in the order of their insertion.
    for (int64_t i = 0; i < shape.dim(dimension); ++i) {
      row.emplace(arrays[0].GetDouble(first + i * stride) * (ascends ? 1 : -1), first + i * stride);
    }
    int64_t to = first;
    for (const auto& [key, from] : row) {
      for (size_t i = 0; i < arrays.size(); ++i) sorted[i].SetBits(to, arrays[i].GetBits(from));
      to += stride;
    }
  }
  return sorted;
}

class InPlaceTest : public testing::TestWithParam<const char*> {
 protected:
  // Parameters named "indices" range over [-2, index_limit], and those named "iota" count up.
  void Check(std::string_view text, int64_t index_limit = 0) {
    const auto module = OrDie(ParseModule({"test.hlo", std::string(text)}));
    const Instruction& step = *module->entry()->root();
    std::mt19937_64 random(step.shape().byte_size());
    std::vector<Literal> operands;
    for (const Instruction* operand : step.operands()) {
      const bool is_indices = operand->name() == "indices";
      Literal& literal = operands.emplace_back(RandomIntegers(
          operand->shape(), is_indices ? -2 : 0, is_indices ? index_limit : 5, random));
      for (int64_t i = 0; operand->name() == "iota" && i < literal.shape().element_count(); ++i) {
        literal.SetInteger(i, i);
      }
    }

    const Target target = harness::TargetNamed(GetParam());
    KernelCompiler compiler(target);
    const KernelPlan plan = OrDie(compiler.Add(step, {}));
    ASSERT_EQ(plan.scratch_bytes, KernelCompiler::ScratchBytes(step, target));
    const std::vector<KernelImage> images = OrDie(compiler.Compile());
    if (target.kind == Target::Kind::kNvidia || target.kind == Target::Kind::kAmd) return;

    const std::vector<Literal> want =
        step.Is(Opcode::kSort) ? StableSort(step, operands) : OrDie(Interpret(step, operands));
    Literal scratch(Shape(ElementType::kU8, {plan.scratch_bytes}));
    std::vector<Literal*> buffers;
    buffers.reserve(operands.size() + want.size() + 1);
    for (Literal& operand : operands) buffers.push_back(&operand);
    for (size_t i = 0; i < want.size(); ++i) buffers.push_back(&operands[i]);
    buffers.push_back(&scratch);
    for (const KernelLaunch& launch : plan.launches) harness::Launch(images, launch, buffers);
    for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(operands[i] == want[i]) << text;
  }

  void CheckScatter(std::string_view type, std::string_view combiner, std::string_view operand,
                    std::string_view indices, std::string_view updates, std::string_view dimensions,
                    int64_t index_limit) {
    Check(Cat("HloModule m\nf { a = ", type, "[] parameter(0)\n b = ", type, "[] parameter(1)\n",
              "ROOT c = ", type, "[] ", combiner, "(a, b) }\n",  //
              "ENTRY e { x = ", type, operand, " parameter(0)\n indices = ", indices,
              " parameter(1)\n u = ", type, updates, " parameter(2)\n ROOT s = ", type, operand,
              " scatter(x, indices, u), to_apply=f, ", dimensions, " }"),
          index_limit);
  }

  void CheckSort(std::string_view dims, int64_t dimension, std::string_view direction = "LT") {
    Check(Cat("HloModule m\nf { a = bf16[] parameter(0)\n b = bf16[] parameter(1)\n",
              "c = s64[] parameter(2)\n d = s64[] parameter(3)\n",
              "ROOT r = pred[] compare(a, b), direction=", direction, " }\n",  //
              "ENTRY e { keys = bf16", dims, " parameter(0)\n iota = s64", dims, " parameter(1)\n",
              "ROOT s = (bf16", dims, ", s64", dims, ") sort(keys, iota), is_stable=true, ",
              "to_apply=f, dimensions={", dimension, "} }"));
  }
};

constexpr std::string_view kRows =
    "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, "
    "index_vector_dim=1";

TEST_P(InPlaceTest, ScatterCombinesCollisionsInEveryWidth) {
  for (const char* type : {"u8", "f16", "bf16", "f32", "s64", "f64"}) {
    for (const char* combiner : {"add", "maximum"}) {
      CheckScatter(type, combiner, "[7,19]", "s32[41]", "[41,19]", kRows, 8);
    }
  }
  CheckScatter("pred", "xor", "[7,3]", "s8[41,1]", "[41,3]", kRows, 8);
  CheckScatter("u32", "minimum", "[7,3]", "u64[41,1]", "[41,3]", kRows, 8);
}

TEST_P(InPlaceTest, ScatterSplitsLongRunsBetweenTasks) {
  CheckScatter("f32", "add", "[5,1001]", "s32[101]", "[101,1001]", kRows, 5);
}

TEST_P(InPlaceTest, ScatterSkipsWindowsThatArePartlyOutside) {
  CheckScatter("s32", "add", "[6,5,7]", "s64[2,30]", "[3,30,4]",
               "update_window_dims={0,2}, inserted_window_dims={1}, "
               "scatter_dims_to_operand_dims={2,0}, index_vector_dim=0",
               5);
}

TEST_P(InPlaceTest, ScatterTakesBatchDimensions) {
  CheckScatter("f32", "add", "[4,3,5]", "s32[9,1,3]", "[9,3,5]",
               "update_window_dims={2}, inserted_window_dims={0}, input_batching_dims={1}, "
               "scatter_indices_batching_dims={2}, scatter_dims_to_operand_dims={0}, "
               "index_vector_dim=1",
               4);
}

TEST_P(InPlaceTest, ScatterWithUniqueIndices) {
  Check(R"(HloModule m
    f { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT c = s32[] subtract(a, b) }
    ENTRY e {
      x = s32[40000,2] parameter(0)  iota = s32[40003] parameter(1)  u = s32[40003,2] parameter(2)
      ROOT s = s32[40000,2] scatter(x, iota, u), to_apply=f, unique_indices=true,
        update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0},
        index_vector_dim=1
    })");
}

TEST_P(InPlaceTest, ScatterUpdatesSeveralArraysTogether) {
  Check(R"(HloModule m
    f {
      a = f32[] parameter(0)  i = s16[] parameter(1)  b = f32[] parameter(2)  j = s16[] parameter(3)
      sum = f32[] add(a, b)  product = s16[] multiply(i, j)
      ROOT r = (f32[], s16[]) tuple(sum, product)
    }
    ENTRY e {
      x = f32[200,3] parameter(0)  y = s16[200,3] parameter(1)  indices = s32[500] parameter(2)
      u = f32[500,3] parameter(3)  v = s16[500,3] parameter(4)
      ROOT s = (f32[200,3], s16[200,3]) scatter(x, y, indices, u, v), to_apply=f,
        update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0},
        index_vector_dim=1
    })",
        201);
}

TEST_P(InPlaceTest, ScatterCombinesComplexNumbers) {
  for (const auto& [type, part] : {std::pair("c64", "f32"), std::pair("c128", "f64")}) {
    Check(Cat("HloModule m\nf { a = ", type, "[] parameter(0)\n b = ", type, "[] parameter(1)\n",
              "x = ", part, "[] real(a)\n y = ", part, "[] imag(b)\n z = ", part, "[] imag(a)\n",
              "sum = ", part, "[] add(x, y)\n ROOT c = ", type, "[] complex(sum, z) }\n",
              "ENTRY e { x = ", type, "[7,9] parameter(0)\n indices = s32[41] parameter(1)\n",
              "u = ", type, "[41,9] parameter(2)\n ROOT s = ", type,
              "[7,9] scatter(x, indices, u), to_apply=f, ", kRows, " }"),
          8);
  }
}

TEST_P(InPlaceTest, SortIsStableAtAwkwardLengths) {
  for (const char* dims : {"[1]", "[2]", "[3]", "[2048]", "[2049]", "[8193]", "[40001]"}) {
    CheckSort(dims, 0);
  }
}

TEST_P(InPlaceTest, SortTakesAnyDimension) {
  CheckSort("[1001,5]", 1, "GT");
  CheckSort("[3,37,5]", 1);
  CheckSort("[8200,3]", 0, "GT");
  CheckSort("[0,4]", 1);
}

INSTANTIATE_TEST_SUITE_P(, InPlaceTest,
                         testing::Values("host", "simt32", "simt64", "sm_90a", "gfx90a"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace ferry
