import pytest

from bisector.sandbox.capacity import usable_memory
from bisector.sandbox.command import Limits
from tests.sandbox.harness import python, shell

MIB = 1 << 20


def test_time_runs_out_even_for_a_command_that_ignores_signals(sandbox):
    completed = sandbox.run(shell("trap '' TERM INT; sleep 600", limits=Limits(seconds=0.3)))
    assert (completed.exceeded, completed.status) == ("time", 137)


def test_memory_is_summed_over_processes(sandbox):
    code = "import os, time; os.fork(); os.fork(); kept = b'x' * (30 << 20); time.sleep(600)"
    completed = sandbox.run(python(code, limits=Limits(seconds=60, memory=80 * MIB)))
    assert completed.exceeded == "memory"


def test_address_space_and_pages_shared_by_forks_are_not_held_against_it(sandbox):
    code = """
        import mmap, os, time
        mapped = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)
        kept = b"x" * (30 << 20)
        os.fork(), os.fork()
        time.sleep(0.4)
    """
    assert sandbox.run(python(code, limits=Limits(memory=80 * MIB))).succeeded


@pytest.mark.parametrize(("children", "exceeded"), [(7, None), (8, "processes")])
def test_processes_are_counted(sandbox, children, exceeded):
    script = f"sleep {600 if exceeded else 0.3} & " * children + "wait"
    completed = sandbox.run(shell(script, limits=Limits(seconds=60, processes=8)))
    assert completed.exceeded == exceeded


def test_head_and_tail_are_kept_and_the_watcher_sees_everything(sandbox):
    whole = "".join(f"{number}\n" for number in range(1, 200_001))
    pieces = []
    completed = sandbox.run(shell("seq 200000", limits=Limits(output=100)), pieces.append)
    gap = f"\n[... {len(whole) - 100:,} characters left out ...]\n"
    assert completed.output == whole[:50] + gap + whole[-50:]
    assert "".join(pieces) == whole


def test_endless_output_still_meets_the_time_limit(sandbox):
    completed = sandbox.run(shell("yes", limits=Limits(seconds=0.3, output=100)))
    assert completed.exceeded == "time"
    assert len(completed.output) < 200


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/pod/job", {"pod/job/memory.max": "max", "pod/memory.max": MIB}),
        ("0::/", {"memory.max": MIB}),
        ("5:cpu:/\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": MIB}),
    ],
)
def test_a_containers_limit_bounds_the_usable_memory(tmp_path, membership, files):
    assert usable_memory(tmp_path) > MIB
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_memory(tmp_path) == MIB
