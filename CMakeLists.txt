cmake_minimum_required(VERSION 3.25)
project(Ferry VERSION 0.1.0 LANGUAGES C CXX)

option(FERRY_BUILD_TESTS "Build Ferry's tests" ${PROJECT_IS_TOP_LEVEL})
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
add_subdirectory(tools)

if(FERRY_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
