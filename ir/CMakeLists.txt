ferry_component(PUBLIC ferry_support)
