# A project of its own, which finds an installed Ferry or, given FERRY_GIT_URL, builds one.
cmake_minimum_required(VERSION 3.25)
project(FerryExamples LANGUAGES CXX)

if(FERRY_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(ferry GIT_REPOSITORY ${FERRY_GIT_URL} GIT_TAG HEAD)
  FetchContent_MakeAvailable(ferry)
else()
  find_package(ferry 0.1 REQUIRED)
endif()

foreach(example offload extend)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE ferry::ferry)
endforeach()
