# Assembles the package in the build folder, so that PYTHONPATH=build/python finds it.

find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/ferry)

file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
add_library(ferry_python MODULE ${sources})
target_compile_definitions(ferry_python PRIVATE Py_LIMITED_API=0x030b0000 PY_SSIZE_T_CLEAN)
target_include_directories(ferry_python SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_link_libraries(ferry_python PRIVATE ferry Python3::Module)
target_link_options(ferry_python PRIVATE LINKER:--as-needed)
set_target_properties(ferry_python PROPERTIES
  OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package}
  CXX_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN/lib)

file(GLOB modules CONFIGURE_DEPENDS ferry/*.py ferry/*.pyi ferry/py.typed)
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  add_custom_command(OUTPUT ${package}/${name} DEPENDS ${module}
                     COMMAND ${CMAKE_COMMAND} -E copy ${module} ${package}/${name})
  target_sources(ferry_python PRIVATE ${package}/${name})
endforeach()

# JAX looks for plugins in this namespace package.
configure_file(jax_plugins/ferry_plugin.py jax_plugins/ferry_plugin.py COPYONLY)

install(TARGETS ferry_python DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${modules} DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
