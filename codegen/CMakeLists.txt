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

# LLVM's archives too: its shared library is several times the size, and ties Ferry to a newer glibc.
execute_process(
  COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-config --link-static --libfiles x86codegen x86asmparser
          nvptxcodegen amdgpucodegen orcjit passes irreader linker
  OUTPUT_VARIABLE llvm_libraries OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
separate_arguments(llvm_libraries)
find_package(ZLIB REQUIRED)
find_library(ZSTD_LIBRARY NAMES zstd libzstd.so.1 REQUIRED)

ferry_component(PUBLIC ferry_passes ferry_runtime
                PRIVATE "$<LINK_GROUP:RESCAN,${mlir_libraries}>" ${llvm_libraries} ZLIB::ZLIB
                        ${ZSTD_LIBRARY})
target_include_directories(ferry_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
set_source_files_properties(backends/toolchain.cc PROPERTIES
  COMPILE_DEFINITIONS FERRY_LLVM_TOOLS_DIR="${LLVM_TOOLS_BINARY_DIR}")
# The kernel cache tells builds of Ferry apart by this.
target_link_options(ferry_codegen INTERFACE LINKER:--build-id)
