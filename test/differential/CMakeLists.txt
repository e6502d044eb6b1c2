find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

add_test(NAME differential
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/run.py
    --ferry-run $<TARGET_FILE:ferry-run> --count 200 --failures ${CMAKE_CURRENT_BINARY_DIR}/failures)
