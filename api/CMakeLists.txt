# libzip's own CMake package insists on its command-line tools being installed.
find_library(LIBZIP_LIBRARY zip REQUIRED)
find_package(ZLIB REQUIRED)

ferry_component(PUBLIC ferry_codegen PRIVATE ${LIBZIP_LIBRARY} ZLIB::ZLIB EXCLUDE pjrt)
set_property(SOURCE optimized_text.cc PROPERTY COMPILE_DEFINITIONS FERRY_VERSION="${PROJECT_VERSION}")
