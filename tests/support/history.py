"""Generate real git repositories quickly, through `git fast-import`."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

PLAIN_GIT = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(folder, *args):
    command = ["git", "-C", str(folder), *args]
    return subprocess.run(
        command, check=True, capture_output=True, text=True, errors="replace", env=PLAIN_GIT
    ).stdout.strip()


@dataclass(frozen=True)
class Pin:
    """As a file's content: a submodule. `.gitmodules` follows by itself."""

    url: str
    commit: str


@dataclass(frozen=True)
class Link:
    target: str


class History:
    """Files are {path: text, bytes, Pin, Link or None}. Text that starts with #! is executable.

    Call `done` before anything reads the repository. More commits may follow after that.
    """

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        git(self.folder, "init", "--quiet", "--initial-branch=main")
        self.heads = {}
        self.trees = {None: {}}
        self.parents = {}
        self._importer = None

    def __str__(self):
        return str(self.folder)

    def commit(self, subject="Change something", files=None, *, on="main", merging=()):
        """With no files, it changes one of its branch's own that nothing reads."""
        if files is None:
            files = {f"notes/{on}.txt": f"{len(self.parents)}\n"}
        parent = self.heads.get(on)
        old = self.trees[parent]
        new = {path: body for path, body in {**old, **files}.items() if body is not None}
        pins = {path: body for path, body in new.items() if isinstance(body, Pin)}
        if pins and ".gitmodules" not in files:
            new[".gitmodules"] = "".join(
                f'[submodule "{path}"]\n\tpath = {path}\n\turl = {pin.url}\n'
                for path, pin in pins.items()
            )
        when = 1_600_000_000 + 3600 * len(self.parents)
        parents = [*filter(None, [parent]), *merging]
        stream = f"commit refs/heads/{on}\nmark :1\n".encode()
        stream += f"committer Tester <tester@example.org> {when} +0000\n".encode() + _data(subject)
        for word, other in zip(["from"] + ["merge"] * len(parents), parents, strict=False):
            stream += f"{word} {self._mark(other)}\n".encode()
        stream += b"".join(b"D " + os.fsencode(path) + b"\n" for path in old.keys() - new.keys())
        stream += b"".join(_file(p, body) for p, body in new.items() if old.get(p) != body)
        commit = self._send(stream)
        self.heads[on], self.trees[commit], self.parents[commit] = commit, new, parents
        return commit

    def commits(self, number, *, on="main"):
        return [self.commit(f"Change {len(self.parents)}", on=on) for _ in range(number)]

    def branch(self, name, start="main"):
        self.heads[name] = self.heads.get(start, start)
        return self.heads[name]

    def merge(self, *others, on="main", files=None):
        """File by file: what the other side changed since the fork wins. `files` come on top."""
        tips = [self.heads.get(other, other) for other in others]
        merged = {}
        for tip in tips:
            shared = self.ancestors(tip) & self.ancestors(self.heads[on])
            base = max(shared, key=list(self.parents).index, default=None)
            merged |= self.difference(base, tip)
        subject = f"Merge {' and '.join(others)}"
        return self.commit(subject, merged | (files or {}), on=on, merging=tips)

    def ancestors(self, commit):
        found, waiting = set(), [commit]
        while waiting:
            if (other := waiting.pop()) not in found:
                found.add(other)
                waiting += self.parents[other]
        return found

    def difference(self, old, new):
        before, after = self.trees[old], self.trees[new]
        paths = (before.keys() | after.keys()) - {".gitmodules"}
        return {path: after.get(path) for path in paths if before.get(path) != after.get(path)}

    def tag(self, name, commit="main"):
        commit = self.heads.get(commit, commit)
        self._write(f"reset refs/tags/{name}\nfrom {self._mark(commit)}\n\n".encode())
        return commit

    def pin(self, commit="main"):
        return Pin(str(self.folder), self.heads.get(commit, commit))

    def done(self):
        if self._importer:
            self._importer.communicate()
            assert self._importer.returncode == 0
            self._importer = None
            if "main" in self.heads:
                git(self.folder, "reset", "--quiet", "--hard")
        return self

    def _mark(self, commit):
        self._write(b"")
        return self._marks.get(commit, commit)

    def _write(self, stream):
        if not self._importer:
            self._marks = {}
            self._importer = subprocess.Popen(
                ["git", "-C", str(self.folder), "fast-import", "--quiet", "--force"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=PLAIN_GIT,
            )
        self._importer.stdin.write(stream)
        self._importer.stdin.flush()

    def _send(self, stream):
        self._write(b"")
        mark = f":{len(self.parents) + 1}"
        self._write(stream.replace(b"mark :1", f"mark {mark}".encode(), 1))
        self._write(f"\nget-mark {mark}\n".encode())
        commit = self._importer.stdout.readline().decode().strip()
        self._marks[commit] = mark
        return commit


def _data(content):
    raw = content if isinstance(content, bytes) else content.encode()
    return f"data {len(raw)}\n".encode() + raw + b"\n"


def _file(path, body):
    name = os.fsencode(path)
    if isinstance(body, Pin):
        return f"M 160000 {body.commit} ".encode() + name + b"\n"
    if isinstance(body, Link):
        return b"M 120000 inline " + name + b"\n" + _data(body.target)
    mode = b"100755" if isinstance(body, str) and body.startswith("#!") else b"100644"
    return b"M " + mode + b" inline " + name + b"\n" + _data(body)
