file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${FERRY_INCLUDE_DIR}/ferry/tools SYMBOLIC)

add_library(ferry_flags OBJECT flags.cc progress_line.cc running_short.cc)
target_compile_definitions(ferry_flags PRIVATE FERRY_VERSION="${PROJECT_VERSION}")
target_link_libraries(ferry_flags PUBLIC ferry)
ferry_precompile_headers(ferry_flags ir)

foreach(tool ferry-opt ferry-run)
  file(GLOB sources CONFIGURE_DEPENDS ${tool}/*.cc)
  add_executable(${tool} ${sources})
  target_link_libraries(${tool} PRIVATE ferry_flags)
  target_compile_options(${tool} PRIVATE -fPIC) # As the precompiled header was.
  ferry_precompile_headers(${tool} ir)
endforeach()
