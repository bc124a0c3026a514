"""Predicates run and judge a repro. To add one, subclass `Predicate` and list it below."""

from bisector.predicates.base import Predicate
from bisector.predicates.build import BuildPredicate
from bisector.predicates.command import CommandPredicate, JUnitPredicate
from bisector.predicates.manual import ManualPredicate
from bisector.predicates.measure import MeasurePredicate
from bisector.predicates.output import OutputPredicate
from bisector.predicates.pytest import PytestPredicate
from bisector.recipe.schema import Recipe

_PREDICATES: tuple[type[Predicate], ...] = (
    JUnitPredicate,
    BuildPredicate,
    ManualPredicate,
    OutputPredicate,
    MeasurePredicate,
    PytestPredicate,
    CommandPredicate,
)


def predicate_for(recipe: Recipe) -> Predicate:
    """Choose the first predicate that serves the recipe's repro."""
    return next(kind for kind in _PREDICATES if kind.serves(recipe.repro))(recipe.repro)
