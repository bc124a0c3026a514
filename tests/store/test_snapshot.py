import mmap
import tempfile
from pathlib import Path

from bisector.store.snapshot import Snapshot


def test_a_write_through_mmap_on_tmpfs_is_seen():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        file = Path(name, "db")
        file.write_text("0")
        snapshot = Snapshot(Path(name), is_watched=True)
        with file.open("r+b") as stream, mmap.mmap(stream.fileno(), 0) as mapped:
            mapped[:1] = b"1" if mapped[:1] == b"0" else b"2"
        assert snapshot.changes() == ["db"]
        snapshot.accept_changes()
        assert snapshot.changes() == []
