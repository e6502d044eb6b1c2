#include "ferry/codegen/mlir/lowering.h"

#include "ferry/codegen/mlir/builder_state.h"
#include "ferry/codegen/mlir/hooks.h"
#include "ferry/ir/shape.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/IR/Module.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/DialectConversion.h"

namespace ferry {
namespace {

namespace gpu = mlir::gpu;
namespace llvm_ir = mlir::LLVM;

mlir::OwningOpRef<mlir::ModuleOp> Merge(KernelBuilder::State& state,
                                        absl::Span<const int64_t> kernels) {
  mlir::OwningOpRef merged = mlir::ModuleOp::create(mlir::UnknownLoc::get(&state.context));
  llvm::StringSet<> symbols;
  for (const int64_t kernel : kernels) {
    for (mlir::Operation& op : *state.modules[kernel]->getBody()) {
      if (symbols.insert(mlir::SymbolTable::getSymbolName(&op)).second) {
        merged->push_back(op.clone());
      }
    }
  }
  return merged;
}

mlir::Value CallHook(mlir::OpBuilder& builder, mlir::Operation* at, std::string_view name,
                     mlir::Type result, mlir::ValueRange arguments = {}) {
  auto module = at->getParentOfType<mlir::ModuleOp>();
  auto hook = module.lookupSymbol<llvm_ir::LLVMFuncOp>(name);
  if (!hook) {
    const mlir::OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(module.getBody());
    const llvm::SmallVector<mlir::Type> types(arguments.getTypes());
    hook = llvm_ir::LLVMFuncOp::create(builder, at->getLoc(), name,
                                       llvm_ir::LLVMFunctionType::get(result, types));
  }
  return llvm_ir::CallOp::create(builder, at->getLoc(), hook, arguments).getResult();
}

// Upstream lowers the gpu dialect for NVIDIA and AMD, but not for the two CPU back ends.
class GpuOpToHook final : public mlir::ConversionPattern {
 public:
  GpuOpToHook(const mlir::TypeConverter& converter, llvm::StringRef name,
              mlir::MLIRContext* context)
      : ConversionPattern(converter, name, /*benefit=*/1, context) {}

  mlir::LogicalResult matchAndRewrite(mlir::Operation* op, llvm::ArrayRef<mlir::Value> operands,
                                      mlir::ConversionPatternRewriter& rewriter) const override {
    if (mlir::isa<gpu::ShuffleOp>(op)) {
      const mlir::Value moved =
          CallHook(rewriter, op, kShuffleXorHook, rewriter.getI32Type(), operands.take_front(2));
      const mlir::Value valid =
          llvm_ir::ConstantOp::create(rewriter, op->getLoc(), rewriter.getBoolAttr(true));
      rewriter.replaceOp(op, {moved, valid});
    } else if (mlir::isa<gpu::BarrierOp>(op)) {
      CallHook(rewriter, op, kBarrierHook, llvm_ir::LLVMVoidType::get(op->getContext()));
      rewriter.eraseOp(op);
    } else {
      const std::string_view hook = mlir::isa<gpu::BlockIdOp>(op) ? kBlockIdHook : kThreadIdHook;
      rewriter.replaceOp(op, CallHook(rewriter, op, hook, rewriter.getI64Type()));
    }
    return mlir::success();
  }
};

mlir::LogicalResult ConvertToLlvmDialect(mlir::ModuleOp module) {
  mlir::MLIRContext* context = module.getContext();
  const mlir::LLVMTypeConverter converter(context);
  mlir::RewritePatternSet patterns(context);
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  mlir::arith::populateArithToLLVMConversionPatterns(converter, patterns);
  mlir::populateMathToLLVMConversionPatterns(converter, patterns);
  mlir::populateVectorToLLVMConversionPatterns(converter, patterns);
  for (const llvm::StringRef name :
       {gpu::BlockIdOp::getOperationName(), gpu::ThreadIdOp::getOperationName(),
        gpu::BarrierOp::getOperationName(), gpu::ShuffleOp::getOperationName()}) {
    patterns.add<GpuOpToHook>(converter, name, context);
  }
  mlir::ConversionTarget target(*context);
  target.addLegalDialect<llvm_ir::LLVMDialect>();
  target.addLegalOp<mlir::ModuleOp>();
  mlir::ConversionConfig config;
  config.allowPatternRollback = false;  // Both save time; the builder has folded already.
  config.foldingMode = mlir::DialectConversionFoldingMode::Never;
  return mlir::applyFullConversion(module, target, std::move(patterns), config);
}

}  // namespace

void PrepareForLowering(mlir::MLIRContext& context) {
  context.loadDialect<mlir::cf::ControlFlowDialect, mlir::vector::VectorDialect>();
  mlir::registerBuiltinDialectTranslation(context);
  mlir::registerLLVMDialectTranslation(context);
}

std::string PrintMlir(KernelBuilder& b) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  Merge(b.state(), Sequence(std::ssize(b.kernels())))->print(stream);
  return text;
}

absl::StatusOr<std::unique_ptr<llvm::Module>> LowerToLlvm(KernelBuilder& b,
                                                          absl::Span<const int64_t> kernels,
                                                          llvm::LLVMContext& context) {
  const mlir::OwningOpRef<mlir::ModuleOp> module = Merge(b.state(), kernels);
  if (mlir::failed(ConvertToLlvmDialect(*module))) {
    return absl::InternalError("a kernel has an operation that MLIR cannot lower");
  }
  std::unique_ptr<llvm::Module> result =
      mlir::translateModuleToLLVMIR(*module, context, "ferry", /*disableVerification=*/true);
  if (result == nullptr) return absl::InternalError("MLIR cannot translate a kernel to LLVM IR");
  return result;
}

}  // namespace ferry
