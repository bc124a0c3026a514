"""Write a result as JSON, Markdown and HTML."""

import json
import re
import sys
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket, FileSystemBytecodeCache

from bisector.git.remotes import last_part
from bisector.report.comment import as_comment
from bisector.report.contents import contents
from bisector.report.document import Block, Span, safe_link
from bisector.report.picture import lanes, lay_out_plots, release_strip
from bisector.report.result import Result
from bisector.store.files import write_atomically


def write_up(result: Result, folder: Path) -> None:
    # result.json goes last: whoever finds it may count on pages that are at least as new.
    blocks = _contents(result)
    write_atomically(folder / "report.md", as_comment(blocks))
    write_atomically(folder / "report.html", _page(result, blocks))
    write_atomically(folder / "result.json", result.to_json())


def markdown(result: Result) -> str:
    return as_comment(_contents(result))


def html(result: Result) -> str:
    return _page(result, _contents(result))


def _page(result: Result, blocks: list[Block]) -> str:
    return render(
        "report.html",
        issue=Span(result.issue).text,
        title=Span(result.title).text,
        project=Span(last_part(result.clone_url or result.repository)).text,
        url=safe_link(result.url),
        state=result.state,
        blocks=blocks,
        lanes=lanes,
        lay_out_plots=lay_out_plots,
        release_strip=release_strip,
    )


def _contents(result: Result) -> list[Block]:
    """Leave out where the user keeps things: the pages are for other people."""
    text = json.dumps(result.model_dump())
    names = {str(Path.home()): "~"}
    if result.repository.startswith("/"):
        names = {result.repository: Path(result.repository).name} | names
    for path, name in names.items():
        if path != "/":
            pattern = (
                rf"(?:(?<![\w./-])|(?<=\\[nt])){re.escape(json.dumps(path)[1:-1])}(?![\w-]|\.\w)"
            )
            text = re.sub(pattern, json.dumps(name)[1:-1].replace("\\", r"\\"), text)
    return contents(Result.model_validate(json.loads(text)))


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


class _CompiledTemplates(FileSystemBytecodeCache):
    """Keeps templates as Python keeps modules. Compiling them takes a tenth of a short search."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):
                super().dump_bytecode(bucket)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=_CompiledTemplates(str(Path(cache_from_source(__file__)).parent)),
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment
