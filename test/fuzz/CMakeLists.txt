# Builds <name>.cc for `./dev fuzz`. Other builds only compile it, so that it cannot rot.
function(ferry_fuzzer name)
  if(FERRY_SANITIZE MATCHES fuzzer)
    add_executable(${name} ${name}.cc)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${name}.cc)
  endif()
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

ferry_fuzzer(hlo_fuzzer ferry_ir)
# Linking all of ferry_api would mean building the code generator under the sanitizers too.
ferry_fuzzer(npz_fuzzer ferry_ir ${LIBZIP_LIBRARY})
if(FERRY_SANITIZE MATCHES fuzzer)
  target_sources(npz_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/api/npy.cc ${PROJECT_SOURCE_DIR}/api/npz.cc)
endif()
