ferry_component(PRECOMPILED standard
                PUBLIC absl::status absl::statusor absl::strings absl::str_format absl::span
                       absl::flat_hash_map absl::flat_hash_set absl::inlined_vector
                       absl::cord absl::function_ref Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
