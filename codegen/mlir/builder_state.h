// What is behind the KernelBuilder facade. Only the files of this folder include it.
#pragma once

#include <string>
#include <vector>

#include "ferry/codegen/mlir/kernel_builder.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/MLIRContext.h"
#include "mlir/IR/OwningOpRef.h"

namespace ferry {

struct KernelBuilder::State {
  State(KernelBuilder& owner, Target target);

  mlir::Type TypeOf(ValueType type);
  Value Wrap(mlir::Value value);
  // The kernel's one constant of this value, which is made at its entry.
  Value Constant(mlir::TypedAttr value);

  template <typename Op, typename... Arguments>
  Op Create(Arguments&&... arguments) {
    return Op::create(builder, builder.getUnknownLoc(), std::forward<Arguments>(arguments)...);
  }

  // The result of a new pure operation, or what that folds to.
  template <typename Op, typename... Arguments>
  Value Fold(Arguments&&... arguments) {
    return FoldOrKeep(Create<Op>(std::forward<Arguments>(arguments)...));
  }
  Value FoldOrKeep(mlir::Operation* op);

  KernelBuilder& owner;
  Target target;
  absl::Status status;
  mlir::MLIRContext context;
  mlir::OpBuilder builder;

  std::vector<BuiltKernel> kernels;
  std::vector<mlir::OwningOpRef<mlir::ModuleOp>> modules;  // For each kernel, with what it uses.

  // Of the kernel that is being built.
  mlir::Block* entry = nullptr;
  mlir::Value block;  // If a block of the launch stands for several: the one that it is at.
  llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
};

inline mlir::Value Unwrap(Value value) { return mlir::Value::getFromOpaquePointer(value.handle()); }

inline llvm::SmallVector<mlir::Value> Unwrap(ValueSpan values) {
  return llvm::map_to_vector(values, [](Value value) { return Unwrap(value); });
}

// Loads all that lowering uses, since threads that share a context cannot load anything.
void PrepareForLowering(mlir::MLIRContext& context);

}  // namespace ferry
