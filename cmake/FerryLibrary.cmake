# libferry: all the components in one shared library, which the tools and embedders link.

set(FERRY_COMPONENTS support ir passes runtime codegen api)
list(TRANSFORM FERRY_COMPONENTS REPLACE "(.+)" "$<TARGET_OBJECTS:ferry_\\1>" OUTPUT_VARIABLE objects)
add_library(ferry SHARED ${objects})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_sources(ferry PRIVATE ${CMAKE_CURRENT_LIST_DIR}/older_symbols.c)
  target_link_options(ferry PRIVATE
    LINKER:--wrap=_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE)
  target_link_libraries(ferry PRIVATE gcc) # Its conversions of f16, which an older libgcc_s lacks.
endif()
add_library(ferry::ferry ALIAS ferry)

set(exports ${CMAKE_CURRENT_LIST_DIR}/ferry.map)
get_target_property(public_libraries ferry_support INTERFACE_LINK_LIBRARIES)
list(FILTER public_libraries INCLUDE REGEX "^(absl|Threads)::")
target_link_libraries(ferry PUBLIC ${public_libraries} PRIVATE ferry_api)
target_link_options(ferry PRIVATE LINKER:--version-script=${exports})
target_include_directories(ferry INTERFACE $<BUILD_INTERFACE:${FERRY_INCLUDE_DIR}>)
target_compile_features(ferry INTERFACE cxx_std_20)
# Raise SOVERSION in any release whose C++ interface has another binary layout.
set_target_properties(ferry PROPERTIES SOVERSION 1 LINKER_LANGUAGE CXX LINK_DEPENDS ${exports})
