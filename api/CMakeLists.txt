# libzip's own CMake package insists on its command-line tools being installed.
find_library(LIBZIP_LIBRARY zip REQUIRED)

ferry_component(PUBLIC ferry_codegen PRIVATE ${LIBZIP_LIBRARY} EXCLUDE pjrt)
