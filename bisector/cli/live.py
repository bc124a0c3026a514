"""The live view: the work under way, the range left, the confidence and the time to go."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from bisector.model import Outcome
from bisector.progress import Answered, Event, Message, Narrowed, Observed, Progress, Working
from bisector.report.terminal import describe_answer, describe_observation, describe_search
from bisector.text import format_duration, one_line

_COLOURS = {Outcome.PASS: "green", Outcome.BUG: "red"}


class LiveProgress(Progress):
    """Shows progress on a terminal, with a status area that is redrawn in place."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False)
        self._spinner = Spinner("dots", style="cyan")
        self._started = time.monotonic()
        self._work = ("Starting", 0, 0)
        self._search = ""
        self._live = Live(
            console=self._console,
            get_renderable=self._view,
            transient=True,
            refresh_per_second=8,
            redirect_stdout=self._console.is_terminal and Console().is_terminal,
        )

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._live.stop()
        try:
            yield
        finally:
            self._live.start()

    def show(self, event: Event) -> None:
        match event:
            case Message(text, is_warning=True):
                self._console.print(Text(f"Warning: {one_line(text, 1000)}", style="yellow"))
            case Message(text):
                self._console.print(Text(one_line(text, 1000)))
            case Observed(seen):
                target, verb, rest = describe_observation(seen)
                line = Text(one_line(f"{target} {verb}{rest}", 1000))
                line.highlight_words([verb], _COLOURS.get(seen.outcome, ""))
                self._console.print(line)
            case Answered():
                self._console.print(Text(one_line(describe_answer(event), 1000), style="bold"))
            case Working(text, done, total):
                self._work = (one_line(text), done, total)
            case Narrowed():
                self._search = describe_search(event)

    def _view(self) -> RenderableType:
        text, done, total = self._work
        row = Table.grid(padding=(0, 1))
        cells: list[RenderableType] = [self._spinner, Text(text, no_wrap=True, overflow="ellipsis")]
        if total:
            cells += [ProgressBar(total, done, width=24), f"{done}/{total}"]
        row.add_row(*cells)
        elapsed = f"{format_duration(time.monotonic() - self._started)} so far"
        return Group(row, Text("  " + "; ".join(filter(None, (self._search, elapsed))), "dim"))
