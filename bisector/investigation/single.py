"""One revision, built and run as a search would, for a person who is mending a recipe."""

from collections.abc import Sequence
from pathlib import Path

from bisector.build.job import BuildFailed
from bisector.build.tools import Effort
from bisector.errors import UsageError
from bisector.history import remotes
from bisector.history.revision import Revision
from bisector.history.trees import MissingSubmoduleError
from bisector.investigation.bench import Bench
from bisector.investigation.checking import checked
from bisector.investigation.settings import Settings
from bisector.investigation.stand import Stand
from bisector.investigation.workshop import Workshop
from bisector.recipe.anchoring import changed
from bisector.recipe.schema import Recipe
from bisector.repro.outcome import Run
from bisector.store.files import emptied, write_atomically
from bisector.store.observations import Outcome


class Single:
    def __init__(self, workshop: Workshop, recipe: Recipe) -> None:
        source = changed(recipe.source, good=None, bad=None)
        self.recipe = checked(workshop, changed(recipe, source=source))
        self.description = ""
        self.build_folder = Path()
        self.effort = Effort()
        self._workshop = workshop
        self._stand: Stand | None = None

    def under_bisection(self) -> str:
        """`git bisect --no-checkout` moves BISECT_HEAD in place of HEAD."""
        try:
            return remotes.lookup_locally(Path(self.recipe.source.repo), "BISECT_HEAD")
        except UsageError:
            return "HEAD"

    def build(self, name: str, *, clean: bool = False) -> Run | None:
        """None when it was built, and else why not."""
        workshop, repo = self._workshop, self.recipe.source.repo
        workshop.mirrors.check_names(repo, [name])
        revision = Revision(workshop.mirrors.resolve(repo, name))
        settings = Settings(workshop, self.recipe, workshop.mirrors.updated(repo))
        bench = workshop.enter_context(Bench(workshop, self.recipe))
        self.description, self.build_folder = str(revision), bench.builder.folder
        self.effort = bench.builder.effort
        try:
            with bench.staged(revision, settings.eras_of(revision.commit)) as staged:
                facts = [staged.job.toolchain.description] if staged.job else []
                facts += [f"era {era}" for era in settings.era_names(revision.commit)]
                facts += [f"patch {patch}" for patch in staged.checked_out.patches]
                self.description += f" ({'; '.join(facts)})" if facts else ""
                try:
                    self._stand, _ = bench.provide(staged, clean=clean)
                except BuildFailed as failure:
                    emptied(self.build_folder)
                    self._stand = bench.stand_in_place(staged)
                    log = "\n".join(self.effort.log)
                    return Run(Outcome.UNTESTABLE, failure.detail, log, ran=False)
        except MissingSubmoduleError as error:
            return Run(Outcome.UNTESTABLE, error.cause, str(error), ran=False)
        return None

    def test(self, name: str, runs: int) -> Run:
        """The first run that does not pass, or else the last."""
        # No verification follows, so no short cut is taken; ccache keeps that cheap.
        run = self.build(name, clean=True) or Run(Outcome.PASS)
        for _ in range(runs):
            if run.outcome is Outcome.PASS:
                run = self.run()
        return run

    def run(self) -> Run:
        assert self._stand
        return self._stand.run()

    def interact(self, words: Sequence[str]) -> int:
        if not self._stand:
            return 1
        self._stand.prepare()
        return self._stand.interact(words)

    def keep_log(self, failure: Run) -> Path:
        log = self.build_folder.with_name("build.log")
        write_atomically(log, failure.output)
        return log
