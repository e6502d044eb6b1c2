"""Prints a module in which a conditional and a host call each take and give many like arrays."""

COUNT = 3000
STATE = f"({', '.join(['f32[8]'] * COUNT)})"


def print_negation(name: str) -> None:
    print(f"{name} {{\n  all = {STATE} parameter(0)")
    for i in range(COUNT):
        print(f"  x{i} = f32[8] get-tuple-element(all), index={i}")
        print(f"  y{i} = f32[8] negate(x{i})")
    print(f"  ROOT results = {STATE} tuple({', '.join(f'y{i}' for i in range(COUNT))})\n}}")


print_negation("branch")
print_negation("on_host")
print(f"""ENTRY main {{
  which = s32[] parameter(0)
  a = {STATE} parameter(1)
  b = {STATE} conditional(which, a, a), branch_computations={{branch, branch}}
  c = {STATE} conditional(which, b, b), branch_computations={{branch, branch}}
  ROOT d = {STATE} call(c), to_apply=on_host, frontend_attributes={{_xla_compute_type="host"}}
}}""")
