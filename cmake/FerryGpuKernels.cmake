# Built-in GPU kernels. Clang compiles them without any vendor's toolkit.

find_program(FERRY_GPU_CLANG NAMES clang++-22 clang++ REQUIRED)

set(FERRY_GPU_FLAGS.cu -x cuda --offload-arch=sm_75 --cuda-feature=+ptx70 -S)
set(FERRY_GPU_FLAGS.hip -x hip --offload-arch=gfx908,gfx90a,gfx942,gfx1100 -mcode-object-version=4 -c)

# Compiles each kernel platforms/<p>/<name>.cu or .hip, for `target` to include as "<p>/<name>.inc".
function(ferry_embed_gpu_kernels target)
  set(embed ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/EmbedFile.cmake)
  foreach(kernel IN LISTS ARGN)
    cmake_path(GET kernel EXTENSION language)
    cmake_path(GET kernel PARENT_PATH folder)
    cmake_path(REMOVE_EXTENSION kernel OUTPUT_VARIABLE stem)
    set(out ${CMAKE_CURRENT_BINARY_DIR}/${stem})
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
    add_custom_command(
      OUTPUT ${out}.inc
      BYPRODUCTS ${out}.image
      # The path to the toolkit leads nowhere, so that an installed one has no say in the result.
      COMMAND ${FERRY_GPU_CLANG} ${FERRY_GPU_FLAGS${language}} --offload-device-only -nogpulib
              -nogpuinc --cuda-path=${out}.none -O2 -Wall -Wno-unused-command-line-argument
              ${CMAKE_CURRENT_SOURCE_DIR}/${kernel} -o ${out}.image
      COMMAND ${CMAKE_COMMAND} -DINPUT=${out}.image -DOUTPUT=${out}.inc -P ${embed}
      DEPENDS ${kernel} ${embed}
      VERBATIM)
    target_sources(${target} PRIVATE ${out}.inc)
    # Only the file that includes it sees the build folder.
    cmake_path(GET folder FILENAME platform)
    set_property(SOURCE ${folder}/${platform}_kernels.cc
                 PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/platforms)
  endforeach()
endfunction()
