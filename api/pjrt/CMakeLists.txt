# JAX's plugin, which goes into the Python package. It needs the PJRT C API's one header, which ./dev
# and a build of the wheel fetch.
set(fetched ${PROJECT_SOURCE_DIR}/build-tools/pjrt)
if(SKBUILD AND NOT FERRY_PJRT_INCLUDE_DIR AND NOT EXISTS ${fetched}/pjrt_c_api.h)
  execute_process(COMMAND ${CMAKE_COMMAND} -DPYTHON=${Python3_EXECUTABLE} -DFOLDER=${fetched}
                          -P ${PROJECT_SOURCE_DIR}/cmake/FetchPjrtHeader.cmake)
endif()
find_path(FERRY_PJRT_INCLUDE_DIR pjrt_c_api.h HINTS ${fetched} PATH_SUFFIXES xla/pjrt/c)
if(NOT FERRY_PJRT_INCLUDE_DIR)
  message(STATUS "Building without pjrt_c_api.h: JAX_PLATFORMS=ferry will not work")
  return()
endif()

find_package(nlohmann_json REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(ferry_pjrt MODULE ${sources})
target_include_directories(ferry_pjrt SYSTEM PRIVATE ${FERRY_PJRT_INCLUDE_DIR})
target_compile_definitions(ferry_pjrt PRIVATE FERRY_VERSION="${PROJECT_VERSION}")
target_link_libraries(ferry_pjrt PRIVATE ferry nlohmann_json::nlohmann_json)
# jaxlib has an Abseil of its own, so nothing but the entry points may be seen from outside.
target_link_options(ferry_pjrt PRIVATE LINKER:--as-needed LINKER:--disable-new-dtags
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(ferry_pjrt PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/ferry
  INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/lib/bundled/lib")
ferry_precompile_headers(ferry_pjrt ir)
add_dependencies(ferry_python ferry_pjrt)
install(TARGETS ferry_pjrt DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
