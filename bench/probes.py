"""Plain copies, which give a machine's ceilings. Each is a module and the bytes that it counts."""

SIZE = 2**28
DEVICE, HOST = f"u8[{SIZE}]{{0}}", f"u8[{SIZE}]{{0:S(5)}}"


def copies(*routes: tuple[str, str]) -> str:
    sources, targets = (", ".join(shapes) for shapes in zip(*routes, strict=True))
    lines = []
    for i, (source, target) in enumerate(routes):
        move = "MoveToHost" if target == HOST else "MoveToDevice"
        lines += [
            f"x{i} = {source} parameter({i})",
            f'y{i} = {target} custom-call(x{i}), custom_call_target="{move}"',
        ]
    lines.append(f"ROOT r = ({targets}) tuple({', '.join(f'y{i}' for i in range(len(routes)))})")
    header = f"HloModule probe, entry_computation_layout={{({sources})->({targets})}}"
    return header + "\nENTRY main {\n" + "\n".join(lines) + "\n}\n"


PROBES = {
    "device_copy": (copies((DEVICE, DEVICE)), 2 * SIZE),
    "to_device": (copies((HOST, DEVICE)), SIZE),
    "to_host": (copies((DEVICE, HOST)), SIZE),
    "duplex": (copies((HOST, DEVICE), (DEVICE, HOST)), 2 * SIZE),
}
