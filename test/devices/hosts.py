"""Two hosts for a test: network namespaces and a cable, or else two processes on the loopback."""

import contextlib
import os
import socket
import subprocess
import sys

from device_tools import environment

ADDRESSES = ("10.213.0.1", "10.213.0.2")
# Each host has another interface, on which nothing should listen.
OTHER_ADDRESSES = ("10.214.0.1", "10.214.0.2")


def ip(*words):
    subprocess.run(["ip", *words], check=True, capture_output=True)


class Hosts:
    def __init__(self, cleanup, namespaces, coordinator):
        self._cleanup, self.namespaces, self.coordinator = cleanup, namespaces, coordinator

    def start(self, process, script, *arguments, **variables):
        inside = ["ip", "netns", "exec", self.namespaces[process]] if self.namespaces else []
        place = [f"--coordinator={self.coordinator}", f"--process={process}"]
        # A proxy in the environment would take gRPC's calls to the coordinator elsewhere.
        kept = {
            k: v for k, v in environment(**variables).items() if not k.lower().endswith("_proxy")
        }
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*inside, sys.executable, script, *arguments, *place]
        started = self._cleanup.enter_context(
            subprocess.Popen(command, env=kept, text=True, **pipes)
        )
        self._cleanup.callback(started.kill)
        return started


@contextlib.contextmanager
def on_loopback():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with contextlib.ExitStack() as cleanup:
        yield Hosts(cleanup, None, f"127.0.0.1:{port}")


@contextlib.contextmanager
def in_namespaces():
    """Raises `PermissionError` where they cannot be made."""
    names = [f"ferry-test-{os.getpid()}-{i}" for i in range(2)]
    with contextlib.ExitStack() as cleanup:
        try:
            for name in names:
                ip("netns", "add", name)
                cleanup.callback(ip, "netns", "delete", name)
        except (FileNotFoundError, subprocess.CalledProcessError) as error:
            raise PermissionError("network namespaces need root and iproute2") from error
        for cable, addresses in (("other0", OTHER_ADDRESSES), ("job0", ADDRESSES)):
            far_end = ("peer", cable, "netns", names[1])
            ip("-n", names[0], "link", "add", cable, "type", "veth", *far_end)
            for name, address in zip(names, addresses, strict=True):
                ip("-n", name, "address", "add", f"{address}/24", "dev", cable)
                ip("-n", name, "link", "set", cable, "up")
                ip("-n", name, "link", "set", "lo", "up")
        yield Hosts(cleanup, names, f"{ADDRESSES[0]}:7100")
