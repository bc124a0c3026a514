"""Build nothing: the repro runs on the checkout as it is."""

from contextlib import AbstractContextManager

from bisector.builders.base import Build, Builder, BuildRequest
from bisector.recipe.schema import Recipe
from bisector.store.files import emptied
from bisector.store.snapshot import Snapshot


class NoBuilder(Builder):
    builds = compiles = may_be_stale = False

    @classmethod
    def serves(cls, recipe: Recipe) -> bool:
        return recipe.build is None

    def build(self, request: BuildRequest) -> Build:
        folder = emptied(request.workspace / "build")

        def undoing_writes() -> AbstractContextManager[Snapshot]:
            emptied(folder)
            return request.checkout.undoing_writes(keeps_times=True)

        return Build(folder, undoing_writes=undoing_writes)
