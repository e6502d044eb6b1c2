// Kernels, memory and control flow, in the llvm, gpu, scf and math dialects.
#include "ferry/codegen/mlir/kernel_builder.h"

#include <algorithm>

#include "ferry/codegen/kernel_compiler.h"
#include "ferry/codegen/mlir/builder_state.h"
#include "ferry/codegen/mlir/hooks.h"
#include "ferry/support/status.h"
#include "ferry/support/strings.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Verifier.h"

namespace ferry {
namespace {

namespace gpu = mlir::gpu;
namespace math = mlir::math;
namespace scf = mlir::scf;
namespace llvm_ir = mlir::LLVM;
using InsertionGuard = mlir::OpBuilder::InsertionGuard;
using State = KernelBuilder::State;

// PTX allows only letters, digits and underscores in a name.
std::string SymbolName(std::string_view name, size_t number) {
  std::string symbol = Cat("ferry_", name, "_", number);
  std::ranges::replace_if(symbol, [](char c) { return !llvm::isAlnum(c); }, '_');
  return symbol;
}

void DescribeArgument(mlir::Builder& builder, llvm_ir::LLVMFuncOp function, unsigned number,
                      KernelArgument argument) {
  using Dialect = llvm_ir::LLVMDialect;
  function.setArgAttr(number, Dialect::getAlignAttrName(),
                      builder.getI64IntegerAttr(kKernelAlignment));
  if (argument.read_only) {
    function.setArgAttr(number, Dialect::getReadonlyAttrName(), builder.getUnitAttr());
  }
  // To LLVM, pointers alias only if one of them is written through.
  if (argument.read_only || argument.no_alias) {
    function.setArgAttr(number, Dialect::getNoAliasAttrName(), builder.getUnitAttr());
  }
}

absl::Status Verify(llvm_ir::LLVMFuncOp function) {
  std::string errors;
  const mlir::ScopedDiagnosticHandler handler(
      function.getContext(), [&](mlir::Diagnostic& error) { Append(errors, "\n", error.str()); });
  if (mlir::succeeded(mlir::verify(function))) return absl::OkStatus();
  return absl::InternalError(Cat("kernel ", function.getName().str(), " is malformed:", errors));
}

llvm_ir::LLVMFuncOp Declare(State& state, std::string_view name, ValueType result,
                            ValueSpan arguments) {
  mlir::ModuleOp module = *state.modules.back();
  if (const auto declared = module.lookupSymbol<llvm_ir::LLVMFuncOp>(name)) return declared;
  const InsertionGuard guard(state.builder);
  state.builder.setInsertionPointToStart(module.getBody());
  const auto types = llvm::map_to_vector(arguments, [](Value v) { return Unwrap(v).getType(); });
  return state.Create<llvm_ir::LLVMFuncOp>(
      name, llvm_ir::LLVMFunctionType::get(state.TypeOf(result), types));
}

unsigned AlignmentOr(int64_t alignment, Scalar scalar) {
  FERRY_CHECK(scalar != Scalar::kI1);
  return alignment != 0 ? alignment : BitWidth(scalar) / 8;
}

template <typename Op>
Value Coordinate(State& state, int64_t count, Scalar index) {
  if (count == 1) return state.owner.Zero(index);
  const mlir::Value id = state.Create<Op>(gpu::Dimension::x, state.builder.getIndexAttr(count));
  return state.Wrap(state.Create<mlir::arith::IndexCastUIOp>(state.TypeOf(index), id));
}

Values WrapAll(State& state, mlir::ValueRange values) {
  Values wrapped;
  for (const mlir::Value value : values) wrapped.push_back(state.Wrap(value));
  return wrapped;
}

// Ends `block` with `values`, splatted to the lanes of `like`.
void Yield(State& state, mlir::Block* block, Values values, ValueSpan like) {
  FERRY_CHECK(values.size() == like.size());
  state.builder.setInsertionPointToEnd(block);
  for (size_t i = 0; i < values.size(); ++i) values[i] = Splat(values[i], like[i].lanes());
  state.Create<scf::YieldOp>(Unwrap(values));
}

}  // namespace

State::State(KernelBuilder& owner, Target target)
    : owner(owner), target(std::move(target)), builder(&context) {
  context.loadDialect<gpu::GPUDialect, math::MathDialect, scf::SCFDialect, llvm_ir::LLVMDialect>();
  PrepareForLowering(context);
}

KernelBuilder::KernelBuilder(const Target& target)
    : state_(std::make_unique<State>(*this, target)) {}
KernelBuilder::~KernelBuilder() = default;

const Target& KernelBuilder::target() const { return state_->target; }
absl::Span<const BuiltKernel> KernelBuilder::kernels() const { return state_->kernels; }
void KernelBuilder::Fail(absl::Status status) { state_->status.Update(std::move(status)); }
const absl::Status& KernelBuilder::status() const { return state_->status; }

int64_t KernelBuilder::vector_bytes() const {
#ifdef __x86_64__
  if (!target().uses_gpu_kernels() && __builtin_cpu_supports("avx2")) {
    return __builtin_cpu_supports("avx512bw") ? 64 : 32;
  }
#endif
  return 16;
}

KernelLaunch KernelBuilder::Kernel(std::string_view name,
                                   absl::Span<const KernelArgument> arguments,
                                   LaunchDimensions dimensions,
                                   absl::FunctionRef<void(ValueSpan)> body) {
  State& state = *state_;
  FERRY_CHECK(state.entry == nullptr);
  KernelLaunch launch{SymbolName(name, state.kernels.size()), dimensions};
  if (const int64_t most = target().most_launch_threads; most > 0) {
    launch.dimensions.blocks = std::min(dimensions.blocks, most / dimensions.threads);
  }
  state.kernels.push_back({launch});
  state.modules.emplace_back(mlir::ModuleOp::create(state.builder.getUnknownLoc()));
  state.builder.setInsertionPointToEnd(state.modules.back()->getBody());

  const llvm::SmallVector<mlir::Type> pointers(arguments.size(), state.TypeOf(Scalar::kPointer));
  auto function = state.Create<llvm_ir::LLVMFuncOp>(
      launch.kernel,
      llvm_ir::LLVMFunctionType::get(llvm_ir::LLVMVoidType::get(&state.context), pointers));
  state.entry = function.addEntryBlock(state.builder);
  state.builder.setInsertionPointToEnd(state.entry);
  const Values parameters = WrapAll(state, state.entry->getArguments());
  if (launch.dimensions.blocks == dimensions.blocks) {
    body(parameters);
  } else {
    For(BlockId(Scalar::kI64), dimensions.blocks, launch.dimensions.blocks, [&](Value block) {
      state.block = Unwrap(block);
      body(parameters);
      Barrier();  // The next round uses the same shared memory.
    });
    state.block = nullptr;
  }
  state.Create<llvm_ir::ReturnOp>(mlir::ValueRange());
  state.entry = nullptr;
  state.constants.clear();

  bool has_barrier = false;
  function.walk([&](mlir::Operation* op) {
    ++state.kernels.back().operation_count;
    has_barrier |= mlir::isa<gpu::BarrierOp>(op);
  });
  for (unsigned i = 0; i < arguments.size(); ++i) {
    // LLVM would carry a value across a barrier, behind which another thread has changed it.
    const KernelArgument argument = {arguments[i].read_only, arguments[i].no_alias && !has_barrier};
    DescribeArgument(state.builder, function, i, argument);
  }
  if (status().ok()) Fail(Verify(function));
  return launch;
}

Value KernelBuilder::BlockId(Scalar index) {
  if (state_->block) return UnsignedCast(state_->Wrap(state_->block), index);
  return Coordinate<gpu::BlockIdOp>(*state_, kernels().back().launch.dimensions.blocks, index);
}

Value KernelBuilder::ThreadId(Scalar index) {
  return Coordinate<gpu::ThreadIdOp>(*state_, kernels().back().launch.dimensions.threads, index);
}

Value KernelBuilder::Advance(Value pointer, Scalar scalar, Value index) {
  if (index.lanes() == 1 && ConstantValue(index) == 0) return pointer;
  return state_->Wrap(state_->Create<llvm_ir::GEPOp>(
      state_->TypeOf({Scalar::kPointer, index.lanes()}), state_->TypeOf(scalar), Unwrap(pointer),
      mlir::ValueRange(Unwrap(index))));
}

Value KernelBuilder::Load(ValueType type, Value pointer, Value index, int64_t alignment) {
  const Value address = Advance(pointer, type.scalar, index);
  return state_->Wrap(state_->Create<llvm_ir::LoadOp>(state_->TypeOf(type), Unwrap(address),
                                                      AlignmentOr(alignment, type.scalar)));
}

void KernelBuilder::Store(Value value, Value pointer, Value index, int64_t alignment) {
  const Value address = Advance(pointer, value.scalar(), index);
  state_->Create<llvm_ir::StoreOp>(Unwrap(value), Unwrap(address),
                                   AlignmentOr(alignment, value.scalar()));
}

Value KernelBuilder::Gather(Scalar scalar, Value pointer, Value indices) {
  const ValueType type(scalar, indices.lanes());
  const Value addresses = Advance(pointer, scalar, indices);
  return state_->Wrap(state_->Create<llvm_ir::masked_gather>(
      state_->TypeOf(type), Unwrap(addresses), Unwrap(Splat(Bool(true), type.lanes)),
      mlir::ValueRange(Unwrap(Zero(type))), AlignmentOr(0, scalar)));
}

Value KernelBuilder::SharedMemory(int64_t bytes) {
  FERRY_CHECK(target().uses_gpu_kernels());
  const Value size = Int(Scalar::kI64, bytes);
  const InsertionGuard guard(state_->builder);
  state_->builder.setInsertionPointAfterValue(Unwrap(size));
  return Call(kSharedMemoryHook, Scalar::kPointer, {size});
}

Value KernelBuilder::StackMemory(int64_t bytes) {
  FERRY_CHECK(!target().uses_gpu_kernels());
  State& state = *state_;
  const mlir::Value size = Unwrap(Int(Scalar::kI32, bytes));
  const InsertionGuard guard(state.builder);
  state.builder.setInsertionPointAfterValue(size);
  return state.Wrap(state.Create<llvm_ir::AllocaOp>(
      state.TypeOf(Scalar::kPointer), state.TypeOf(Scalar::kI8), size, vector_bytes()));
}

Value KernelBuilder::Atomic(AtomicOp op, Value pointer, Value index, Value value) {
  using Op = llvm_ir::AtomicBinOp;
  constexpr std::array kOps = {Op::xchg, Op::add, Op::_and, Op::_or, Op::_xor,
                               Op::min,  Op::max, Op::umin, Op::umax};
  const bool adds_floats = op == AtomicOp::kAdd && IsFloat(value.scalar());
  return state_->Wrap(state_->Create<llvm_ir::AtomicRMWOp>(
      adds_floats ? Op::fadd : kOps[static_cast<size_t>(op)],
      Unwrap(Advance(pointer, value.scalar(), index)), Unwrap(value),
      llvm_ir::AtomicOrdering::monotonic, /*syncscope=*/"", AlignmentOr(0, value.scalar())));
}

Value KernelBuilder::CompareAndSwap(Value pointer, Value index, Value expected, Value desired) {
  const mlir::Value pair = state_->Create<llvm_ir::AtomicCmpXchgOp>(
      Unwrap(Advance(pointer, desired.scalar(), index)), Unwrap(expected), Unwrap(desired),
      llvm_ir::AtomicOrdering::monotonic, llvm_ir::AtomicOrdering::monotonic, /*syncscope=*/"",
      AlignmentOr(0, desired.scalar()));
  return state_->Wrap(state_->Create<llvm_ir::ExtractValueOp>(pair, 0));
}

void KernelBuilder::Barrier() {
  FERRY_CHECK(target().uses_gpu_kernels());
  state_->Create<gpu::BarrierOp>();
}

// The hardware moves 32 bits at a time.
Value KernelBuilder::ShuffleXor(Value value, int64_t lane_mask) {
  FERRY_CHECK(lane_mask < target().warp_size);
  const ValueType type = value.type();
  if (type == Scalar::kI32) {
    const Value mask = Int(Scalar::kI32, lane_mask);
    const Value width = Int(Scalar::kI32, target().warp_size);
    auto shuffle = state_->Create<gpu::ShuffleOp>(Unwrap(value), Unwrap(mask), Unwrap(width),
                                                  gpu::ShuffleMode::XOR);
    return state_->Wrap(shuffle.getShuffleResult());
  }
  if (type.scalar == Scalar::kI1 || type.bits() % 32 != 0) {
    const ValueType bits(IntegerOfWidth(BitWidth(type.scalar)), type.lanes);
    const Value widened = UnsignedCast(Bitcast(value, bits), Scalar::kI32);
    return Bitcast(UnsignedCast(ShuffleXor(widened, lane_mask), bits.scalar), type);
  }
  const Value words = Bitcast(value, {Scalar::kI32, type.bits() / 32});
  Values moved;
  for (int64_t i = 0; i < words.lanes(); ++i) {
    moved.push_back(ShuffleXor(Extract(words, i), lane_mask));
  }
  return Bitcast(FromLanes(moved), type);
}

void KernelBuilder::For(Operand begin, Operand end, Operand step,
                        absl::FunctionRef<void(Value)> body) {
  For(begin, end, step, {}, [&](Value i, ValueSpan) {
    body(i);
    return Values();
  });
}

Values KernelBuilder::For(Operand begin, Operand end, Operand step, ValueSpan initial,
                          absl::FunctionRef<Values(Value, ValueSpan)> body) {
  State& state = *state_;
  const Value first = begin.Like(end.value() ? end.value() : step.value());
  auto loop = state.Create<scf::ForOp>(
      Unwrap(first), Unwrap(end.Like(first)), Unwrap(step.Like(first)), Unwrap(initial),
      [&](mlir::OpBuilder& nested, mlir::Location, mlir::Value i, mlir::ValueRange carried) {
        mlir::Block* block = nested.getInsertionBlock();
        Yield(state, block, body(state.Wrap(i), WrapAll(state, carried)), initial);
      });
  return WrapAll(state, loop.getResults());
}

Values KernelBuilder::While(ValueSpan initial, absl::FunctionRef<Value(ValueSpan)> condition,
                            absl::FunctionRef<Values(ValueSpan)> body) {
  State& state = *state_;
  const llvm::SmallVector<mlir::Value> operands = Unwrap(initial);
  auto loop = state.Create<scf::WhileOp>(
      mlir::ValueRange(operands).getTypes(), operands,
      [&](mlir::OpBuilder&, mlir::Location, mlir::ValueRange carried) {
        state.Create<scf::ConditionOp>(Unwrap(condition(WrapAll(state, carried))), carried);
      },
      [&](mlir::OpBuilder& nested, mlir::Location, mlir::ValueRange carried) {
        mlir::Block* block = nested.getInsertionBlock();
        Yield(state, block, body(WrapAll(state, carried)), initial);
      });
  return WrapAll(state, loop.getResults());
}

void KernelBuilder::If(Value condition, absl::FunctionRef<void()> then) {
  const auto branch = [&] {
    then();
    return Values();
  };
  IfElse(condition, branch, [] { return Values(); });
}

Values KernelBuilder::IfElse(Value condition, absl::FunctionRef<Values()> then,
                             absl::FunctionRef<Values()> otherwise) {
  if (const auto known = ConstantValue(condition)) return *known != 0 ? then() : otherwise();
  State& state = *state_;
  // The operation needs its result types, so the branches are built before it.
  mlir::Region then_region;
  mlir::Region else_region;
  Values widest;
  {
    const InsertionGuard guard(state.builder);
    mlir::Block* then_block = state.builder.createBlock(&then_region);
    const Values then_values = then();
    mlir::Block* else_block = state.builder.createBlock(&else_region);
    const Values else_values = otherwise();
    for (const auto& [a, b] : llvm::zip(then_values, else_values)) {
      widest.push_back(a.lanes() >= b.lanes() ? a : b);
    }
    Yield(state, then_block, then_values, widest);
    Yield(state, else_block, else_values, widest);
  }
  auto branch = state.Create<scf::IfOp>(mlir::ValueRange(Unwrap(widest)).getTypes(),
                                        Unwrap(condition), /*addThenBlock=*/false,
                                        /*addElseBlock=*/false);
  branch.getThenRegion().takeBody(then_region);
  branch.getElseRegion().takeBody(else_region);
  return WrapAll(state, branch.getResults());
}

Value KernelBuilder::Apply(Primitive primitive, ValueSpan operands) {
  State& state = *state_;
  const int64_t lanes = std::ranges::max(operands, {}, &Value::lanes).lanes();
  const auto x = llvm::map_to_vector(operands, [&](Value v) { return Unwrap(Splat(v, lanes)); });
  switch (primitive) {
    case Primitive::kAbs:
      return IsFloat(operands[0].scalar()) ? state.Fold<math::AbsFOp>(x[0])
                                           : state.Fold<math::AbsIOp>(x[0]);
    case Primitive::kCeil:
      return state.Fold<math::CeilOp>(x[0]);
    case Primitive::kFloor:
      return state.Fold<math::FloorOp>(x[0]);
    case Primitive::kTruncate:
      return state.Fold<math::TruncOp>(x[0]);
    case Primitive::kRoundEven:
      return state.Fold<math::RoundEvenOp>(x[0]);
    case Primitive::kSqrt:
      return state.Fold<math::SqrtOp>(x[0]);
    case Primitive::kCopySign:
      return state.Fold<math::CopySignOp>(x[0], x[1]);
    case Primitive::kFma:
      return state.Fold<llvm_ir::FMulAddOp>(x[0], x[1], x[2]);
    case Primitive::kCountLeadingZeros:
      return state.Fold<math::CountLeadingZerosOp>(x[0]);
    case Primitive::kPopulationCount:
      return state.Fold<math::CtPopOp>(x[0]);
  }
  return {};
}

Value KernelBuilder::Call(std::string_view function, ValueType result, ValueSpan arguments) {
  const llvm_ir::LLVMFuncOp callee = Declare(*state_, function, result, arguments);
  return state_->Wrap(state_->Create<llvm_ir::CallOp>(callee, Unwrap(arguments)).getResult());
}

}  // namespace ferry
