"""A command's standard input, its terminal, and a folder that is shown at a second path."""

from pathlib import Path

from tests.sandbox.harness import shell


def test_a_file_is_read_as_input_and_cannot_be_written(sandbox, tmp_path):
    (rows := tmp_path / "the user's rows").write_text("one\n")
    script = "cat; cat /dev/stdin; { echo two >/dev/stdin; } 2>/dev/null"
    assert sandbox.run(shell(script, stdin=rows)).output == "one\none\n"
    assert rows.read_text() == "one\n"


def test_a_command_can_have_a_terminal(sandbox):
    script = "test -t 0 -a -t 1 -a -t 2 && stty size && echo last >/dev/tty"
    assert sandbox.run(shell(script, terminal=True)).output == "24 80\nlast\n"
    assert not sandbox.run(shell(script)).succeeded


def test_an_alias_shows_the_folder_and_keeps_what_is_given_inside_it(require, tmp_path):
    clone, checkout = tmp_path / "clone", tmp_path / "checkout"
    for folder in (clone, checkout):
        (folder / "src").mkdir(parents=True)
        (folder / "src/state").write_text(f"{folder.name}\n")
    (clone / "src/data").write_text("ignored\n")
    (checkout / "src/data").symlink_to(clone / "src/data")
    options = {"cwd": checkout, "writable": [checkout], "aliases": {clone: checkout}}
    run = require("bubblewrap").run
    assert run(shell('cd "$1"; cat src/state; touch a', clone, **options)).output == "checkout\n"
    script = 'cat src/data; cd "$1" && cat src/* && touch b'
    done = run(shell(script, clone, readable=[clone / "src/data"], **options))
    assert (done.status, done.output) == (0, "ignored\nignored\ncheckout\n")
    assert (checkout / "a").exists()
    assert [each.name for each in clone.iterdir()] == ["src"]


def test_a_clone_among_the_systems_files_is_not_shown(sandbox, tmp_path):
    clone = Path("/usr/include")  # It stands for /usr/src/app.
    users = clone / "stdio.h"
    (tmp_path / "state").write_text("checkout\n")
    options = {"cwd": tmp_path, "writable": [tmp_path]}
    script = 'ls /usr/bin >/dev/null && cat state && head -c 1 "$1" >/dev/null'
    assert sandbox.run(shell(script, users, **options)).succeeded
    done = sandbox.run(shell(script, users, aliases={clone: tmp_path}, **options))
    assert (done.status, done.output.partition("\n")[0]) == (1, "checkout")
