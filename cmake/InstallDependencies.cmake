# Copies what libferry needs, and OpenBLAS, which it loads for the CPU's matrix products.

# Every Linux has these, and an older copy would break whatever else in the process uses them.
set(system "^(ld-linux.*|lib(c|m|dl|rt|pthread|stdc\\+\\+|gcc_s|z|lzma|zstd|crypto))\\.so")

if(NOT openblas)
  set(openblas "")
endif()
file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${ferry} ${openblas} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES ${system})

set(folder $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/${bundled})
file(MAKE_DIRECTORY ${folder}/licenses)
set(packages libcereal-dev libdlpack-dev libkissfft-dev libmlir-22-dev llvm-22-dev nlohmann-json3-dev # Compiled in.
             libssl3 libzstd1) # Only a manylinux wheel has these.
foreach(library IN LISTS libraries openblas)
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${folder}/${name})
  file(REAL_PATH ${library} real)
  cmake_path(GET real FILENAME real_name)
  execute_process(COMMAND dpkg-query --search */${real_name} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  list(APPEND packages ${package})
endforeach()

# Debian has each package's licence in a file of its own, which may refer to a common one.
foreach(package IN LISTS packages)
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${folder}/licenses/${package})
    file(READ ${folder}/licenses/${package} text)
    string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" common "${text}")
    foreach(licence IN LISTS common)
      cmake_path(GET licence FILENAME name)
      if(EXISTS ${licence})
        file(COPY_FILE ${licence} ${folder}/licenses/${name})
      endif()
    endforeach()
  endif()
endforeach()
if(cudnn_frontend)
  file(GLOB licences ${cudnn_frontend}/../*.dist-info/licenses/*)
  file(COPY ${licences} DESTINATION ${folder}/licenses/cudnn-frontend)
endif()
