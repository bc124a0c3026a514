from pathlib import Path

from bisector.sandbox.command import Command, Limits
from bisector.sandbox.metered import run_metered
from tests.sandbox.harness import python, shell

MIB = 1 << 20


def test_a_small_program_is_not_charged_for_pythons_memory(sandbox):
    completed, usage = run_metered(sandbox, Command(["true"], Path("/")), samples_memory=True)
    assert completed.succeeded
    assert 0 < usage.peak_memory < 4 * MIB
    assert 0 < usage.cpu_seconds < completed.cpu_seconds
    assert 0 < usage.seconds < completed.seconds


def test_the_memory_of_processes_that_run_together_adds_up(sandbox):
    code = """
        import os, time
        is_parent = os.fork()
        held = b"x" * (40 << 20)
        time.sleep(0.7)
        if is_parent:
            os.wait()
    """
    assert run_metered(sandbox, python(code), samples_memory=True)[1].peak_memory > 80 * MIB
    _, usage = run_metered(sandbox, python("b'x' * (int('40') << 20)"))
    assert 40 * MIB < usage.peak_memory < 60 * MIB


def test_the_command_is_as_it_would_be_without_the_meter(sandbox):
    script = """env | grep -v -e ^HOME= -e ^TMPDIR= -e ^JAVA_TOOL | sort; ls /proc/self/fd
        grep -E '^Sig(Ign|Blk)' /proc/self/status; kill -SEGV $$"""
    command = shell(script, env={"LD_LIBRARY_PATH": "/nowhere", "LANG": "C"})
    plain, (metered, _) = sandbox.run(command), run_metered(sandbox, command)
    assert (metered.status, metered.output) == (139, plain.output)
    missing, _ = run_metered(sandbox, Command(["no-such-program"], Path("/")))
    assert missing.status == 127
    assert missing.output.startswith("sandbox: ")


def test_a_command_that_is_stopped_has_no_usage(sandbox):
    completed, usage = run_metered(sandbox, shell("sleep 30", limits=Limits(seconds=0.2)))
    assert (completed.exceeded, usage) == ("time", None)
