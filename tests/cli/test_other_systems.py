import json
import subprocess
import sys

import pytest

# The modules that Windows lacks. Importing one fails the test.
ELSEWHERE = "import sys; sys.platform = {!r}; sys.modules.update(fcntl=None, resource=None); "


def python_on(system, code, *words):
    command = [sys.executable, "-c", ELSEWHERE.format(system) + code, *words]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("system", ["darwin", "win32"])
def test_the_command_names_the_image_and_wsl(system):
    done = python_on(system, "from bisector.cli import main; main()", "run", "--json")
    (sentence,) = done.stderr.splitlines()
    assert done.returncode == 3
    assert "image" in sentence
    assert "WSL 2" in sentence
    assert json.loads(done.stdout)["error"]["cause"] in sentence


def test_the_api_raises_its_own_error():
    done = python_on("darwin", "import bisector; bisector.investigate('recipe.toml')")
    assert "MachineError: This system is not Linux" in done.stderr
