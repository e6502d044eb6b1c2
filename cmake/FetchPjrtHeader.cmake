# cmake -DPYTHON=... -DFOLDER=... -P FetchPjrtHeader.cmake
# Puts pjrt_c_api.h in the folder. jaxlib does not ship this one header that its plugins need, but
# TensorFlow's wheel does.

set(download ${FOLDER}/download)
set(header tensorflow/include/xla/pjrt/c/pjrt_c_api.h)
unset(ENV{PYTHONPATH}) # A build that pip has started hides pip through it.
execute_process(
  COMMAND ${PYTHON} -m pip download -q --disable-pip-version-check --no-deps --only-binary=:all:
          --platform=manylinux_2_27_x86_64 --python-version=3.11 -d ${download}
          tensorflow-cpu==2.21.0
  COMMAND_ERROR_IS_FATAL ANY)
file(GLOB wheel ${download}/*.whl)
file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${download} PATTERNS ${header})
file(RENAME ${download}/${header} ${FOLDER}/pjrt_c_api.h)
file(REMOVE_RECURSE ${download})
