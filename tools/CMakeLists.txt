file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${FERRY_INCLUDE_DIR}/ferry/tools SYMBOLIC)

add_library(ferry_flags STATIC flags.cc)
target_compile_definitions(ferry_flags PRIVATE FERRY_VERSION="${PROJECT_VERSION}")
target_link_libraries(ferry_flags PUBLIC ferry_passes)

add_executable(ferry-opt ferry_opt.cc test_files.cc)
target_link_libraries(ferry-opt PRIVATE ferry_flags ferry_passes)

file(GLOB ferry_run_sources CONFIGURE_DEPENDS ferry-run/*.cc)
add_executable(ferry-run ${ferry_run_sources})
target_link_libraries(ferry-run PRIVATE ferry_flags ferry_api)
