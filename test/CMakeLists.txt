find_package(GTest REQUIRED)

# Builds the GoogleTest files under `folder` into the program bin/<name>.
function(ferry_unit_tests name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(NOT sources)
    return()
  endif()
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE -O0)  # Halves the time that GoogleTest's macros take.
  target_link_libraries(${name} PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  ferry_precompile_headers(${name} tests ${PROJECT_SOURCE_DIR}/cmake/precompiled_ir.h <gmock/gmock.h> <gtest/gtest.h>)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

ferry_unit_tests(ir_test ir ferry_ir)
ferry_unit_tests(passes_test passes ferry_passes)
ferry_unit_tests(platform_test runtime/platforms ferry_runtime)
if(FERRY_CUDA_INCLUDE_DIR)
  target_include_directories(platform_test SYSTEM PRIVATE ${FERRY_CUDA_INCLUDE_DIR})
endif()
ferry_unit_tests(execution_test runtime/execution ferry_runtime)
ferry_unit_tests(library_test runtime/library ferry_runtime)
if(FERRY_CUDA_INCLUDE_DIR)
  target_include_directories(library_test SYSTEM PRIVATE ${FERRY_CUDA_INCLUDE_DIR})
endif()
ferry_unit_tests(codegen_test codegen ferry_codegen)
ferry_unit_tests(api_test api ferry)
ferry_unit_tests(compatibility_test compatibility ferry)
set_property(SOURCE compatibility/cpp_test.cc PROPERTY COMPILE_DEFINITIONS
  FERRY_COMPATIBILITY_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/compatibility/Inputs")

find_program(FERRY_LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} /usr/lib/llvm-22/bin REQUIRED)
find_program(FERRY_FILECHECK FileCheck HINTS ${LLVM_TOOLS_BINARY_DIR} /usr/lib/llvm-22/bin REQUIRED)
cmake_path(GET FERRY_FILECHECK PARENT_PATH FERRY_LLVM_TOOLS_DIR)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${FERRY_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR})

add_test(NAME gpu COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/check_gpu.py
                          --tools ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
set_tests_properties(gpu PROPERTIES SKIP_RETURN_CODE 77)

if(FERRY_BUILD_PYTHON)
  add_test(NAME python COMMAND ${PROJECT_SOURCE_DIR}/.venv/bin/python -m pytest -q -rs
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  # With a cost, the long suites start first, and the short ones fill the other core.
  set_tests_properties(python PROPERTIES COST 200 ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
  if(TARGET ferry_pjrt)
    foreach(suite plugin devices docs)
      add_test(NAME ${suite} COMMAND ${PROJECT_SOURCE_DIR}/.venv/bin/python -m pytest -q -rs test/${suite}
               WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
      set_tests_properties(${suite} PROPERTIES COST 100 ENVIRONMENT
        "PYTHONPATH=${PROJECT_BINARY_DIR}/python;FERRY_BUILD_DIR=${PROJECT_BINARY_DIR}")
    endforeach()
  endif()
  # Built here so that they are linted; the test that loads them builds its own.
  add_library(idle_drivers OBJECT python/Inputs/idle_driver.c python/Inputs/idle_hip.c)
endif()

# Built here so that they are linted; test/package/check.py runs them against an installed Ferry.
foreach(example cpp/offload.cc cpp/extend.cc c/offload.c)
  string(MAKE_C_IDENTIFIER example_${example} name)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/examples/${example})
  target_link_libraries(${name} PRIVATE ferry::ferry)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

add_library(tutorial_opt OBJECT ${PROJECT_SOURCE_DIR}/examples/tutorial/my_opt.cc) # test/docs runs it.
target_link_libraries(tutorial_opt PRIVATE ferry::ferry)

add_subdirectory(fuzz)
add_subdirectory(differential)

# So that no test sees the developer's calibration.
get_property(tests DIRECTORY PROPERTY TESTS)
set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT XDG_CONFIG_HOME=${CMAKE_CURRENT_BINARY_DIR}/none)
