ferry_component(PUBLIC ferry_ir)
