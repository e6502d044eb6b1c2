find_package(ZLIB REQUIRED)
find_library(AIO_LIBRARY aio REQUIRED)
ferry_component(PRECOMPILED standard PUBLIC ferry_ir PRIVATE ${CMAKE_DL_LIBS} ZLIB::ZLIB ${AIO_LIBRARY}
                EXCLUDE platforms/host/gloo)

# Gloo is in a module of its own; platforms/host/gloo/gloo_communicator.h says why.
find_library(GLOO_LIBRARY gloo REQUIRED)
add_library(ferry_gloo MODULE platforms/host/gloo/gloo_communicator.cc
                              platforms/host/gloo/reduce_elements.cc platforms/host/float_blocks.cc)
# The static libgcc has conversions of f16 that an older libgcc_s lacks.
target_link_libraries(ferry_gloo PRIVATE ferry_ir ${GLOO_LIBRARY} gcc)
target_link_options(ferry_gloo PRIVATE LINKER:--as-needed LINKER:--disable-new-dtags
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/platforms/host/gloo/exports.map)
add_dependencies(ferry_runtime ferry_gloo)

# Programs are saved with cereal, which is all headers.
find_path(CEREAL_INCLUDE_DIR cereal/cereal.hpp REQUIRED)
target_include_directories(ferry_runtime SYSTEM PRIVATE ${CEREAL_INCLUDE_DIR})

include(${PROJECT_SOURCE_DIR}/cmake/FerryGpuKernels.cmake)
ferry_embed_gpu_kernels(ferry_runtime platforms/cuda/make_batch_pointers.cu
                        platforms/cuda/make_gemm_pointers.cu platforms/rocm/make_batch_pointers.hip)

# The CUDA toolkit is optional. Its headers give NVTX ranges, and tests compare Ferry's own
# declarations with them.
find_path(FERRY_CUDA_INCLUDE_DIR cuda.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
          PATH_SUFFIXES include)
if(FERRY_CUDA_INCLUDE_DIR)
  set_property(SOURCE device/profiler_range.cc PROPERTY COMPILE_OPTIONS -isystem${FERRY_CUDA_INCLUDE_DIR})
endif()

# cuDNN is optional too. It takes its own headers, the toolkit's, and those of NVIDIA's frontend,
# which ./dev installs.
find_path(FERRY_CUDNN_INCLUDE_DIR cudnn.h HINTS ${FERRY_CUDA_INCLUDE_DIR} ENV CUDNN_PATH
          PATH_SUFFIXES include)
find_path(FERRY_CUDNN_FRONTEND_DIR cudnn_frontend.h
          HINTS ${PROJECT_SOURCE_DIR}/build-tools/cudnn-frontend/include)
if(FERRY_CUDA_INCLUDE_DIR AND FERRY_CUDNN_INCLUDE_DIR AND FERRY_CUDNN_FRONTEND_DIR)
  # The frontend is large, and its time goes into cuDNN, so it is not worth optimising.
  set(flags -O0 -g0 -fvisibility-inlines-hidden -DFERRY_HAS_CUDNN -isystem${FERRY_CUDNN_FRONTEND_DIR}
            -isystem${FERRY_CUDA_INCLUDE_DIR} -idirafter${FERRY_CUDNN_INCLUDE_DIR})
  set_source_files_properties(platforms/cuda/cudnn_graphs.cc PROPERTIES COMPILE_OPTIONS "${flags}"
                              SKIP_PRECOMPILE_HEADERS ON)
else()
  message(STATUS "Building without cuDNN: attention and convolutions will be slower on CUDA")
endif()

# KISS FFT's C++ interface is one header.
find_path(KISSFFT_INCLUDE_DIR kissfft/kissfft.hh REQUIRED)
target_include_directories(ferry_runtime SYSTEM PRIVATE ${KISSFFT_INCLUDE_DIR})

# Traces are written with a JSON library that is all headers.
find_package(nlohmann_json REQUIRED)
target_link_libraries(ferry_runtime PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
