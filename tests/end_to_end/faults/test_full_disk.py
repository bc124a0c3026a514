"""A real disk that fills up, at one step after another."""

import pytest

from tests.support.faults import Search, SmallDisk, check_write_ups, stored


@pytest.fixture
def disk(tmp_path):
    with SmallDisk(tmp_path / "disk") as small:
        if not small.is_mounted:
            pytest.skip("no tmpfs can be mounted here, even in a user namespace")
        yield small


def refused(search, disk, size):
    """What a run says, which must be that the disk is full, and all that it has stored."""
    disk.limit(f"size={size}")
    process = search.start(disk.folder, through=disk.through)
    errors = process.communicate()[1]
    assert process.returncode == 3, errors
    assert "Free some space" in errors
    check_write_ups(disk.seen_from_here)
    observations = stored(disk.seen_from_here, search.folder)
    search.check_verdicts(observations)
    return errors, observations


def test_a_full_disk_is_never_a_verdict(tmp_path, disk):
    with Search(tmp_path, commits=2, culprit=2, padding=1_200_000) as search:
        assert "bisector.sqlite is full" in refused(search, disk, "8k")[0]
        refused(search, disk, "64k")  # A mirror.
        # A compiler, whose complaint is lost with the rest.
        errors, observations = refused(search, disk, "1500k")
        assert "workspaces" in errors
        assert not observations
        # An artifact, some probes on. How large one is depends on the toolchain.
        assert any(refused(search, disk, f"{megabytes}m")[1] for megabytes in range(9, 20))
        disk.limit("size=100m")
        result = search.answer(search.start(disk.folder, through=disk.through))
        assert result["total"]["runs"] > result["stats"]["runs"]
        search.check_verdicts(stored(disk.seen_from_here, tmp_path))


def test_a_repro_that_fills_the_disk_and_tidies_up_has_not_shown_the_bug(search, disk):
    greedy = "head -c 9M /dev/zero > big; status=$?; rm big; exit $status"
    search.arguments[search.arguments.index("--cmake") :] = ["--", "sh", "-c", greedy]
    assert not refused(search, disk, "4m")[1]
