"""What long work tells whoever is watching."""


class Progress:
    """Ignores everything. The command line and the sweep override what they show."""

    def say(self, text: str) -> None:
        """Something worth a line of its own."""

    def warn(self, text: str) -> None:
        """Something that weakens the answer or needs the user."""

    def working(self, text: str, done: int = 0, total: int = 0) -> None:
        """What is going on now. May be called very often."""

    def narrowed(self, commits_left: int, confidence: float, seconds_left: float) -> None:
        """The state of the search, after each observation."""
