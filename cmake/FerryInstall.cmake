# What `cmake --install` puts in place, by component. Any of it may be moved as a whole afterwards.
#   runtime       The library and the tools.
#   development   Headers and the CMake package.
#   python        The Python package, whose folder is the prefix. Only on request.
#   dependencies  The shared libraries that Ferry needs. Only on request.

include(CMakePackageConfigHelpers)

# The dependencies' folder under lib/. In lib/ itself they would hide the system's libraries.
set(bundled bundled/lib)

# Unlike a RUNPATH, an RPATH also serves the libraries that these load.
target_link_options(ferry PRIVATE LINKER:--disable-new-dtags)
set_target_properties(ferry PROPERTIES
  INSTALL_RPATH $ORIGIN/${bundled} INSTALL_RPATH_USE_LINK_PATH ON)
foreach(tool ferry-opt ferry-run)
  target_link_options(${tool} PRIVATE LINKER:--disable-new-dtags)
  set_property(TARGET ${tool} PROPERTY INSTALL_RPATH $ORIGIN/../lib $ORIGIN/../lib/${bundled})
endforeach()

set_target_properties(ferry_gloo PROPERTIES INSTALL_RPATH $ORIGIN/${bundled} INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ferry_gloo DESTINATION lib COMPONENT runtime)
install(TARGETS ferry ferry-opt ferry-run EXPORT ferry
        RUNTIME DESTINATION bin COMPONENT runtime
        LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT development
        INCLUDES DESTINATION include)

install(CODE "set(source [[${PROJECT_SOURCE_DIR}]])"
        CODE "set(headers ${FERRY_OFFERED_HEADERS})"
        SCRIPT ${CMAKE_CURRENT_LIST_DIR}/InstallHeaders.cmake COMPONENT development)
install(DIRECTORY ${FERRY_FORWARDERS_DIR}/ DESTINATION include COMPONENT development)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/public_headers.txt DESTINATION share/ferry
        COMPONENT development)

set(package ${PROJECT_BINARY_DIR}/package)
configure_file(${CMAKE_CURRENT_LIST_DIR}/ferry-config.cmake.in ${package}/ferry-config.cmake @ONLY)
write_basic_package_version_file(${package}/ferry-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(DIRECTORY ${package}/ DESTINATION lib/cmake/ferry COMPONENT development)
install(EXPORT ferry NAMESPACE ferry:: FILE ferry-targets.cmake DESTINATION lib/cmake/ferry
        COMPONENT development)
install(FILES LICENSE DESTINATION share/ferry COMPONENT development)

find_library(FERRY_OPENBLAS libopenblas.so.0)
install(CODE "set(ferry [[$<TARGET_FILE:ferry>]] [[$<TARGET_FILE:ferry_gloo>]])"
        CODE "set(openblas [[${FERRY_OPENBLAS}]])"
        CODE "set(cudnn_frontend [[${FERRY_CUDNN_FRONTEND_DIR}]])"
        CODE "set(bundled ${bundled})"
        SCRIPT ${CMAKE_CURRENT_LIST_DIR}/InstallDependencies.cmake
        COMPONENT dependencies EXCLUDE_FROM_ALL)
