ferry_component(PUBLIC ferry_ir)

find_package(nlohmann_json REQUIRED)
target_link_libraries(ferry_passes PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
