# Debian keeps each LLVM release under its own prefix, which CMake does not search by itself.
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)

# MLIR's own CMake package insists on its tools being installed, and its targets pull in most
# dialects. These archives are all that Ferry uses, and a fraction of libMLIR's size.
set(mlir_libraries
  AffineDialect Analysis ArithAttrToLLVMConversion ArithDialect ArithToLLVM ArithTransforms
  ArithUtils BuiltinToLLVMIRTranslation CallInterfaces CastInterfaces ComplexDialect
  ControlFlowDialect ControlFlowInterfaces ControlFlowToLLVM DLTIDialect DataLayoutInterfaces
  DestinationStyleOpInterface DialectUtils FunctionInterfaces GPUDialect IR IndexingMapOpInterface
  InferIntRangeCommon InferIntRangeInterface InferTypeOpInterface LLVMCommonConversion LLVMDialect
  LLVMIRTransforms LLVMToLLVMIRTranslation LoopLikeInterface MaskableOpInterface MaskingOpInterface
  MathDialect MathToLLVM MemOpInterfaces MemRefDialect MemorySlotInterfaces PDLDialect
  PDLInterpDialect PDLToPDLInterp ParallelCombiningOpInterface Pass Presburger Rewrite RewritePDL
  SCFDialect SCFToControlFlow SCFTransforms ShapedOpInterfaces SideEffectInterfaces Support
  TargetLLVMIRExport TensorDialect TransformUtils UBDialect ValueBoundsOpInterface VectorDialect
  VectorInterfaces VectorToLLVM ViewLikeInterface)
list(TRANSFORM mlir_libraries REPLACE "(.+)" "${LLVM_LIBRARY_DIR}/libMLIR\\1.a")

ferry_component(PUBLIC ferry_passes ferry_runtime
                PRIVATE "$<LINK_GROUP:RESCAN,${mlir_libraries}>" LLVM)
target_include_directories(ferry_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
set_source_files_properties(backends/amdgpu.cc PROPERTIES
  COMPILE_DEFINITIONS FERRY_LLVM_TOOLS_DIR="${LLVM_TOOLS_BINARY_DIR}")
# The kernel cache tells builds of Ferry apart by this.
target_link_options(ferry_codegen INTERFACE LINKER:--build-id)
