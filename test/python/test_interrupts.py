"""Ctrl-C ends work that would never end, and long work shows on a terminal."""

import os
import pty
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from hlo_tools import TOOLS

import ferry

LARGE_MODULE = Path(__file__).parents[1] / "planning/cases/finetune/full.hlo.xz"
ENDLESS = """main {
  loop = while(f32[] constant(1)), condition={ go = is-finite(f32[] parameter(0)) },
                                   body={ y = cosine(f32[] parameter(0)) }
}"""
LOOP = "lambda x: jax.lax.while_loop(jnp.isfinite, jnp.cos, x)"
PLUGIN = pytest.mark.skipif(
    not Path(ferry.__file__).with_name("libferry_pjrt.so").exists(),
    reason="no plugin in this build",
)


def interrupted(script, **variables):
    """Sends Ctrl-C once the script has printed a line."""
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    process = subprocess.Popen(
        [sys.executable, "-uc", start + textwrap.dedent(script)],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        process.stdout.readline()
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=60)
    finally:
        process.kill()
    return process.returncode, output, errors


def test_a_run_stops_and_the_next_one_works():
    code, output, _ = interrupted(f"""
        import ferry, threading
        endless = ferry.compile({ENDLESS!r})
        try:
            print("ready")
            endless()
        except KeyboardInterrupt:
            [it.join() for it in threading.enumerate() if it.name == "ferry-work"]
            print(ferry.compile("main {{ x = s32[] constant(7) }}")()[0].item())
    """)
    assert (code, output) == (0, "7\n")


def test_a_compilation_is_cancelled():
    code, output, _ = interrupted(f"""
        import ferry, lzma
        from ferry import _native
        text = lzma.open({str(LARGE_MODULE)!r}, "rt").read()
        compile = _native.compile

        def compile_and_tell(*arguments):
            try:
                while True:
                    compile(*arguments)
            except ferry.Error as error:
                print(error)

        _native.compile = compile_and_tell
        try:
            print("ready")
            ferry.compile(text, device="host", device_memory_limit="23G", host_memory_limit="1T")
        except KeyboardInterrupt:
            pass
    """)
    assert (code, output) == (0, "the work was cancelled\n")


@PLUGIN
@pytest.mark.parametrize("waiting", ["float(x)", "while True: x = x + 1"])
def test_a_script_on_the_plugin_ends(waiting):
    script = f"""
        import jax, jax.numpy as jnp
        x = jnp.float32(1) + 1
        x = jax.jit({LOOP})(x)
        print("ready")
        {waiting}
    """
    code, _, errors = interrupted(script, JAX_PLATFORMS="ferry")
    assert code == -signal.SIGINT
    assert errors.endswith("KeyboardInterrupt\n")


def shown_on_a_terminal(command, wanted):
    screen, terminal = pty.openpty()
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=terminal)
    os.close(terminal)
    try:
        process.stdin.write(ENDLESS.encode())
        process.stdin.close()
        shown = b""
        while wanted not in shown:
            shown += os.read(screen, 1000)  # Raises if the process has ended.
        return shown
    finally:
        process.kill()
        process.wait()
        os.close(screen)


def test_long_work_shows_progress():
    assert b"\r\033[K2 s: " in shown_on_a_terminal([TOOLS / "ferry-run", "-"], b"s: running")
    script = """import ferry, sys
ferry._executable.QUIET_RUN_SECONDS = 1
ferry.compile(sys.stdin.read())()"""
    assert b"ferry: 1 s: " in shown_on_a_terminal([sys.executable, "-c", script], b"s: running")
