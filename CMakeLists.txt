cmake_minimum_required(VERSION 3.25)

# Ferry is developed with Clang, and needs it for its GPU kernels in any case.
if(NOT DEFINED ENV{CXX} AND NOT CMAKE_CXX_COMPILER)
  find_program(FERRY_CLANG clang++-22)
  if(FERRY_CLANG)
    set(CMAKE_CXX_COMPILER ${FERRY_CLANG})
  endif()
endif()

project(Ferry VERSION 0.2.0 LANGUAGES C CXX)

option(FERRY_BUILD_TESTS "Build Ferry's tests" ${PROJECT_IS_TOP_LEVEL})
option(FERRY_BUILD_PYTHON "Build the Python package" ${PROJECT_IS_TOP_LEVEL})
set(FERRY_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

find_package(absl REQUIRED)
find_package(Threads REQUIRED)

include(cmake/FerryBuild.cmake)

add_subdirectory(support)
add_subdirectory(ir)
add_subdirectory(passes)
add_subdirectory(runtime)
add_subdirectory(codegen)
add_subdirectory(api)
include(cmake/FerryLibrary.cmake)
include(cmake/FerryHeaders.cmake)
add_subdirectory(tools)
include(cmake/FerryInstall.cmake)
if(FERRY_BUILD_PYTHON)
  add_subdirectory(python)
  add_subdirectory(api/pjrt)
endif()

if(FERRY_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
