# The headers that embedders see: the public ones, and those of 0.1, some through forwarding headers.

set(header_lists ${CMAKE_CURRENT_LIST_DIR}/public_headers.txt
                 ${CMAKE_CURRENT_LIST_DIR}/released_headers.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header_lists})

set(FERRY_FORWARDERS_DIR ${PROJECT_BINARY_DIR}/forwarders)
set(FERRY_OFFERED_HEADERS)
foreach(header_list IN LISTS header_lists)
  file(STRINGS ${header_list} rows REGEX "^[a-z]")
  foreach(row IN LISTS rows)
    separate_arguments(row)
    list(GET row 0 was)
    list(GET row -1 now)
    list(APPEND FERRY_OFFERED_HEADERS ${now})
    if(NOT was STREQUAL now)
      file(CONFIGURE OUTPUT ${FERRY_FORWARDERS_DIR}/ferry/${was}
           CONTENT "// This header has moved.\n#pragma once\n\n#include \"ferry/${now}\"\n")
    endif()
  endforeach()
endforeach()
target_include_directories(ferry INTERFACE $<BUILD_INTERFACE:${FERRY_FORWARDERS_DIR}>)
