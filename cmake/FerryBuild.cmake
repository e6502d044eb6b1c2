# Compiler settings, and the function that turns a top-level folder into a library.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2) # Line tables would add a sixth to the time of a build.
endif()
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare
                    -ffunction-sections -fdata-sections -fno-semantic-interposition)
add_link_options(-Wl,--gc-sections)
if(FERRY_SANITIZE)
  add_compile_options(-fsanitize=${FERRY_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${FERRY_SANITIZE})
endif()

# Links in here let the tree include its headers as "ferry/ir/module.h", as installed code does.
set(FERRY_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${FERRY_INCLUDE_DIR}/ferry)

# Parsing the standard library and Abseil is half of a source file's time, so all targets that are
# compiled alike share a precompiled header. CMAKE_DISABLE_PRECOMPILE_HEADERS turns that off.
function(ferry_precompile_headers target group)
  get_property(owner GLOBAL PROPERTY ferry_pch_${group})
  if(owner)
    target_precompile_headers(${target} REUSE_FROM ${owner})
  else()
    set_property(GLOBAL PROPERTY ferry_pch_${group} ${target})
    target_precompile_headers(${target} PRIVATE
      $<$<COMPILE_LANGUAGE:CXX>:${PROJECT_SOURCE_DIR}/cmake/precompiled.h> ${ARGN})
  endif()
  # Without a time stamp in it, ccache can tell that the header is the same.
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_compile_options(${target} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
  endif()
endfunction()

# Builds every source under the current folder, but for EXCLUDE's subfolders, into the library
# ferry_<folder>. It gets the IR's headers precompiled, or with `PRECOMPILED standard` only those of
# other libraries.
function(ferry_component)
  cmake_parse_arguments(ARG "" "PRECOMPILED" "PUBLIC;PRIVATE;EXCLUDE" ${ARGN})
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${FERRY_INCLUDE_DIR}/ferry/${folder} SYMBOLIC)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  foreach(subfolder IN LISTS ARG_EXCLUDE)
    file(GLOB_RECURSE excluded ${subfolder}/*.cc)
    list(REMOVE_ITEM sources ${excluded})
  endforeach()
  add_library(ferry_${folder} STATIC ${sources})
  target_include_directories(ferry_${folder} PUBLIC $<BUILD_INTERFACE:${FERRY_INCLUDE_DIR}>)
  target_link_libraries(ferry_${folder} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  if(ARG_PRECOMPILED STREQUAL standard)
    ferry_precompile_headers(ferry_${folder} standard)
  else()
    ferry_precompile_headers(ferry_${folder} ir ${PROJECT_SOURCE_DIR}/cmake/precompiled_ir.h)
  endif()
endfunction()
