"""The events by which long work tells whoever is watching how it is going."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from bisector.masking import mask_message
from bisector.model import Kind, Observation


@dataclass(frozen=True)
class Message:
    """Something worth a line of its own."""

    text: str
    is_warning: bool = False
    """Whether it weakens the answer or needs the user."""


@dataclass(frozen=True)
class Working:
    """What is going on now. It may be sent very often."""

    text: str
    done: int = 0
    total: int = 0
    is_slow: bool = False
    """Whether it is likely to take long, as a download does."""


@dataclass(frozen=True)
class Observed:
    """A target has shown something that it had not shown before."""

    observation: Observation


@dataclass(frozen=True)
class Narrowed:
    """The state of the search after an observation."""

    commits_left: int
    confidence: float
    seconds_left: float


@dataclass(frozen=True)
class Answered:
    """A culprit is known, while slow work on it goes on."""

    kind: Kind
    commit: str
    subject: str
    is_verified: bool


Event = Message | Working | Observed | Narrowed | Answered


class Progress:
    """Receives events. This one ignores them; a subclass overrides `show`."""

    def show(self, event: Event) -> None:
        pass

    def paused(self) -> AbstractContextManager[None]:
        """Leave the terminal to a prompt or a command for the length of a block."""
        return nullcontext()

    def say(self, text: str) -> None:
        self.show(Message(mask_message(text)))

    def warn(self, text: str) -> None:
        self.show(Message(mask_message(text), is_warning=True))

    def working(self, text: str, done: int = 0, total: int = 0, *, is_slow: bool = False) -> None:
        self.show(Working(mask_message(text), done, total, is_slow))
