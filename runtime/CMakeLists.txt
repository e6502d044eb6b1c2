ferry_component(PUBLIC ferry_ir PRIVATE ${CMAKE_DL_LIBS})
