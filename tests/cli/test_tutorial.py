import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.running import ROOT, user_environment


def test_the_tutorial_word_for_word(tmp_path):
    """Each `sh` block runs, and prints the lines of the `text` block after it."""
    page = (ROOT / "docs/tutorial.md").read_text().partition("## A project")[2]
    blocks = re.findall(r"^```(sh|text)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    script = "".join(f"{body}echo '<end of block>'\n" for kind, body in blocks if kind == "sh")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = user_environment(tmp_path, PATH=path, GIT_CONFIG_GLOBAL=os.devnull)
    done = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr

    outputs, checked = iter(done.stdout.split("<end of block>\n")), 0
    for kind, body in blocks:
        if kind == "sh":
            printed = next(outputs)
            continue
        for line in filter(None, body.splitlines()):
            assert re.search(".*".join(map(re.escape, line.split("…"))), printed), printed
            checked += 1
    assert checked > 5
