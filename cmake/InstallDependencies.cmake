# Copies what libferry needs, and OpenBLAS, which it loads for the CPU's matrix products.

# Every Linux has these, and an older copy would break whatever else in the process uses them.
set(system "^(ld-linux.*|lib(c|m|dl|rt|pthread|stdc\\+\\+|gcc_s|z|lzma|zstd|crypto|ffi|tinfo))\\.so")

if(NOT openblas)
  set(openblas "")
endif()
file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${ferry} ${openblas} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES ${system})

set(folder $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/${bundled})
file(MAKE_DIRECTORY ${folder})
set(packages libcereal-dev libkissfft-dev nlohmann-json3-dev) # All headers, and so compiled in.
foreach(library IN LISTS libraries openblas)
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${folder}/${name})
  file(REAL_PATH ${library} real)
  cmake_path(GET real FILENAME real_name)
  execute_process(COMMAND dpkg-query --search */${real_name} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  list(APPEND packages ${package})
endforeach()

# Debian has each package's licence in a file of its own.
foreach(package IN LISTS packages)
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(MAKE_DIRECTORY ${folder}/licenses)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${folder}/licenses/${package})
  endif()
endforeach()
