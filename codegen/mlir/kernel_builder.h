// Builds kernels in MLIR's upstream dialects, behind a facade that names no MLIR type.
//
// LLVM later simplifies, merges repeated expressions and hoists what a loop does not change. It
// neither vectorises nor unrolls: the emitter's lanes and loops are the kernel's.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "ferry/codegen/mlir/value.h"
#include "ferry/passes/target.h"
#include "ferry/runtime/device/kernel.h"

namespace ferry {

// A pointer that a kernel takes.
struct KernelArgument {
  bool read_only = false;  // Nothing writes these bytes, through any pointer, during the launch.
  bool no_alias = false;   // No other argument reaches bytes that are written through this one.
};

enum class AtomicOp : uint8_t {
  kExchange,
  kAdd,  // Also of floats.
  kAnd,
  kOr,
  kXor,
  kSignedMin,
  kSignedMax,
  kUnsignedMin,
  kUnsignedMax
};

// Operations that every target has instructions for. Floats are kF32 or kF64.
enum class Primitive : uint8_t {
  kAbs,
  kCeil,
  kFloor,
  kTruncate,
  kRoundEven,
  kSqrt,
  kCopySign,
  kFma,  // With one rounding on all but the oldest CPUs.
  kCountLeadingZeros,
  kPopulationCount
};

struct BuiltKernel {
  KernelLaunch launch;
  int64_t operation_count = 0;
};

class KernelBuilder {
 public:
  explicit KernelBuilder(const Target& target);
  KernelBuilder(const KernelBuilder&) = delete;
  KernelBuilder& operator=(const KernelBuilder&) = delete;
  ~KernelBuilder();

  const Target& target() const;
  // The width of one access or register: 16 on GPUs, 16 to 64 on the CPU.
  int64_t vector_bytes() const;

  // Adds a kernel, under a unique name made from `name`. `body` gets the arguments, each aligned to
  // kKernelAlignment, and emits what one thread does; on the CPU a block has one thread. Whatever
  // makes or takes a Value is called inside it, and no value outlives it.
  KernelLaunch Kernel(std::string_view name, absl::Span<const KernelArgument> arguments,
                      LaunchDimensions dimensions, absl::FunctionRef<void(ValueSpan)> body);

  absl::Span<const BuiltKernel> kernels() const;

  // Emission goes on after a failure, and the first one is reported when it ends.
  void Fail(absl::Status status);
  const absl::Status& status() const;

  // Constants; a vector type gives a splat. They may be used anywhere in their kernel.
  Value Int(ValueType type, int64_t value);  // Keeps the low bits.
  Value Float(ValueType type, double value);
  Value Bool(bool value) { return Int(Scalar::kI1, value ? 1 : 0); }
  Value Zero(ValueType type);
  Value Iota(ValueType type);  // 0, 1, 2, ... in an integer type.

  Value BlockId(Scalar index = Scalar::kI32);
  Value ThreadId(Scalar index = Scalar::kI32);

  // Memory. `index` counts scalars of the accessed type, which is not kI1, and is a kI32 or kI64
  // that is not negative. `alignment` is that of the address in bytes; 0 means the scalar's size. A
  // GPU splits a vector access that is not aligned to its whole size, or to 16.
  Value Load(ValueType type, Value pointer, Value index, int64_t alignment = 0);
  void Store(Value value, Value pointer, Value index, int64_t alignment = 0);
  Value Gather(Scalar scalar, Value pointer, Value indices);  // With a vector of indices.
  Value Advance(Value pointer, Scalar scalar, Value index);   // The address of that scalar.
  // Uninitialised. Each call gives new memory, once however often the code around it runs.
  Value SharedMemory(int64_t bytes);  // For a block, aligned to 16; 48 KiB in all. Not on the CPU.
  Value StackMemory(int64_t bytes);   // Aligned to vector_bytes(); 256 KiB in all. Only on the CPU.

  // Relaxed atomics, which return what was there before.
  Value Atomic(AtomicOp op, Value pointer, Value index, Value value);
  Value CompareAndSwap(Value pointer, Value index, Value expected, Value desired);  // Integers.

  // Not on the CPU. Every thread of the block must reach a barrier, and every lane of the warp a
  // shuffle, so a kernel that shuffles has whole warps. A shuffle takes any type.
  void Barrier();
  Value ShuffleXor(Value value, int64_t lane_mask);  // From lane (own ^ lane_mask).

  // Control flow. A value that is made in a body is of use only there. A carried value keeps its
  // type, except that a scalar is splatted where a vector is due.
  // for (i = begin; i < end; i += step), signed. At least one of the bounds is a value.
  void For(Operand begin, Operand end, Operand step, absl::FunctionRef<void(Value i)> body);
  Values For(Operand begin, Operand end, Operand step, ValueSpan initial,
             absl::FunctionRef<Values(Value i, ValueSpan carried)> body);
  Values While(ValueSpan initial, absl::FunctionRef<Value(ValueSpan carried)> condition,
               absl::FunctionRef<Values(ValueSpan carried)> body);
  void If(Value condition, absl::FunctionRef<void()> then);
  Values IfElse(Value condition, absl::FunctionRef<Values()> then,
                absl::FunctionRef<Values()> otherwise);

  Value Apply(Primitive primitive, ValueSpan operands);
  // Calls a pure function on scalars: an LLVM intrinsic, or one of the target's math library.
  Value Call(std::string_view function, ValueType result, ValueSpan arguments);

  struct State;  // Defined for the files behind this facade.
  State& state() { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

}  // namespace ferry
