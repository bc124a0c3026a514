"""A write-up as one page of HTML."""

import sys
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket, FileSystemBytecodeCache

from bisector.git.remotes import last_part
from bisector.report.document import Block, Span, safe_link
from bisector.report.picture import lanes, lay_out_plots, release_strip
from bisector.report.result import Result


def as_page(result: Result, blocks: list[Block]) -> str:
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
