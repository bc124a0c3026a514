from typer.testing import CliRunner

from bisector.cli.app import make_app


def test_every_option_of_run_has_a_section():
    text = CliRunner().invoke(make_app(), ["run", "--help"]).output
    sections = {part.partition(":\n")[0]: part for part in text.split("\n\n")}
    assert "--compare-output" in sections["Other kinds of bug"]
    (leftover,) = sections["Other options"].splitlines()[1:]
    assert "--help" in leftover
