"""Gives a target its dependencies. Each set is resolved once, and installed once."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import takewhile
from operator import eq
from pathlib import Path
from weakref import WeakKeyDictionary

from bisector.context import Context
from bisector.dependencies.ecosystem import (
    Ecosystem,
    Published,
    Resolution,
    SourceTree,
    UpstreamBuild,
    Wanted,
)
from bisector.dependencies.node import Node
from bisector.dependencies.python import Python
from bisector.dependencies.repositories import Tagged, find_tags
from bisector.environment.installer import NoSolution
from bisector.environment.provider import Environment
from bisector.environment.settings import sources_key
from bisector.git.checkout import Checkout
from bisector.git.mirrors import repository_key
from bisector.git.trees import MissingSubmoduleError, Trees
from bisector.model import Held, Move, Target, Upstream
from bisector.recipe.schema import Recipe, Source
from bisector.store.files import digest, emptied, write_atomically

ECOSYSTEMS: list[type[Ecosystem]] = [Python, Node]
_LAYOUT = 1  # Part of each key: a release that stores these otherwise just makes them anew.
_STARTED: WeakKeyDictionary[Context, float] = WeakKeyDictionary()
"""The search and each workspace have their own `Installs`, which share what has been resolved."""

Resolutions = dict[str, Resolution]
"""By the name of the ecosystem."""


def manifests_among(paths: Iterable[str]) -> list[str]:
    """Pick the files that declare or lock dependencies."""
    pattern = re.compile("|".join(kind.manifests for kind in ECOSYSTEMS))
    return sorted(filter(pattern.fullmatch, paths))


@dataclass(frozen=True)
class Installed:
    environment: Environment
    """Its key is a digest of the interpreters and the packages."""
    variables: dict[str, str]
    """Values may use $BISECTOR_SOURCE, and the variable's earlier value."""
    overlay: Path
    """Files to lay over the checkout."""


class Installs:
    """Methods raise NoSolution where a target cannot have its dependencies."""

    def __init__(self, context: Context, recipe: Recipe) -> None:
        self._context = context
        self._recipe = recipe
        self._started = _STARTED.setdefault(context, time.time())
        self.ecosystems = {kind.name: kind(context, recipe) for kind in ECOSYSTEMS}
        self._resolved: dict[Target, Resolutions | NoSolution] = {}
        self._releases: dict[tuple[str, str], list[Published]] = {}
        self._checkouts: dict[str, tuple[Checkout, Trees]] = {}
        self._in_use = context.enter_context(ExitStack())

    def resolve(self, target: Target, source: SourceTree | None = None) -> Resolutions:
        """Choose a target's versions. Without its `source`, it is checked out if need be."""
        if target.held and target.held.upstream:
            target = replace(target, held=replace(target.held, upstream=None))
        if target not in self._resolved:
            try:
                self._resolved[target] = self._resolve(target, source)
            except NoSolution as error:
                self._resolved[target] = error
        if isinstance(found := self._resolved[target], NoSolution):
            raise found
        return found

    def key(self, target: Target) -> str:
        """Digest the interpreters and the packages that a target gets."""
        return digest(
            [
                (self.ecosystems[name].interpreter(each.runtime).key, each.packages)
                for name, each in self.resolve(target).items()
            ],
            target.held and target.held.upstream,
        )

    def changes(self, before: Target, after: Target) -> list[Move]:
        """List the differences between two targets' versions, by name."""
        old, new, nothing = self.resolve(before), self.resolve(after), Resolution(packages=[])
        return [
            Move(kind, *change)
            for kind in self.ecosystems
            for change in _compare(old.get(kind, nothing), new.get(kind, nothing))
        ]

    def runtime_of(self, target: Target) -> str:
        with suppress(NoSolution):
            return "".join(each.runtime for each in self.resolve(target).values())
        return ""

    def releases(self, ecosystem: str, name: str) -> list[Published]:
        """List a package's releases. One that the user's indexes lack has none."""
        if (ecosystem, name) not in self._releases:
            self._releases[ecosystem, name] = []
            with suppress(NoSolution):
                self._releases[ecosystem, name] = self.ecosystems[ecosystem].releases(name)
        return self._releases[ecosystem, name]

    def between(self, move: Move) -> list[Published]:
        """List the releases that a move passes over, in its direction, without pre-releases."""
        listed = self.releases(move.ecosystem, move.name)
        versions = [each.version for each in listed]
        if move.before not in versions or move.after not in versions:
            return []
        start, stop = versions.index(move.before), versions.index(move.after)
        passed = listed[start:stop][1:] if start < stop else listed[stop:start][:0:-1]
        return [each for each in passed if not each.is_prerelease]

    def find_tags(self, move: Move, runtime: str) -> Tagged:
        url = ""
        with suppress(NoSolution):
            url = self.ecosystems[move.ecosystem].repository(move.name, move.after, runtime)
        return find_tags(move, url, self._recipe.source.clones, self._context.mirrors)

    def date_of(self, commit: str, repo: str = "") -> datetime:
        repository = self._context.mirrors.holding(repo or self._recipe.source.repo, commit)
        if not repository:
            raise NoSolution(f"the repository has no commit {commit[:10]}")
        return datetime.fromtimestamp(repository.facts(commit).committed, UTC)

    def install(self, target: Target, source: SourceTree, folder: Path) -> Installed:
        """Install for a target. That lasts until the next call, and `folder` is emptied for it."""
        self._in_use.close()
        overlay = emptied(emptied(folder) / "overlay")
        environment, variables = Environment(), dict[str, str]()
        for name, resolution in self.resolve(target, source).items():
            ecosystem = self.ecosystems[name]
            shared = self._shared_folder(ecosystem, resolution, target, source)
            attached = ecosystem.attach(resolution, shared, source, emptied(folder / name), overlay)
            added = attached.environment
            environment = Environment(
                prefix=environment.prefix or added.prefix,
                path=(*environment.path, *added.path),
                readable=(*environment.readable, *added.readable, shared, folder / name),
                python=environment.python or added.python,
                named_in_logs={**environment.named_in_logs, f"{name.upper()}_PACKAGES": shared},
            )
            variables |= attached.variables
        return Installed(replace(environment, key=self.key(target)), variables, overlay)

    def _resolve(self, target: Target, source: SourceTree | None) -> Resolutions:
        recipe, held = self._recipe, target.held or Held()
        start = self.resolve(held.start) if held.start else {}
        date = datetime.fromisoformat(held.date) if held.date else self.date_of(target.commit)
        asked = (recipe.environment.model_dump(), self._programs(), recipe.source.exclude)
        name = digest(_LAYOUT, target.key, asked, start, sources_key())
        if stored := self._read_stored(self._stored / name, date):
            return stored
        self._context.progress.working(f"Resolving {target}")
        source = source or self._check_out(recipe.source, replace(target, held=None))
        resolutions = {}
        for ecosystem in self._ecosystems_of(source):
            moves = [move for move in held.moves if move.ecosystem == ecosystem.name]
            wanted = Wanted(date, held.runtime, held.is_unlocked, start.get(ecosystem.name), moves)
            try:
                resolutions[ecosystem.name] = ecosystem.resolve(source, wanted)
            except (KeyError, TypeError, AttributeError) as error:
                # They may hold any TOML or JSON.
                raise NoSolution(f"a manifest or lock file is malformed: {error!r}") from error
        lines = (f"{name} {each.model_dump_json()}\n" for name, each in resolutions.items())
        write_atomically(self._stored / name, "".join(lines))
        return resolutions

    @cached_property
    def _stored(self) -> Path:
        return self._context.enter_context(
            self._context.cache.entry("downloads", "resolutions", lambda _: None)
        )

    def _read_stored(self, file: Path, date: datetime) -> Resolutions | None:
        """Read a resolution from an earlier invocation only if no later release could change it."""
        with suppress(OSError, ValueError):
            rows = (line.split(" ", 1) for line in file.read_text().splitlines())
            stored = {name: Resolution.model_validate_json(text) for name, text in rows}
            made = file.stat().st_mtime
            is_final = date.timestamp() < made and not any(each.undated for each in stored.values())
            is_kept = is_final and not self._context.options.start_over
            return stored if is_kept or made >= self._started else None
        return None

    def _programs(self) -> list[str]:
        """Name the programs of any ecosystem that the repro or the build starts."""
        repro, build = self._recipe.repro, self._recipe.build
        text = " ".join([*repro.command, *repro.prepare, (build and build.command) or ""])
        words = {*re.findall(r"[\w.-]+", text), *(["pytest"] if repro.pytest else [])}
        pattern = re.compile("|".join(kind.programs for kind in ECOSYSTEMS))
        return sorted(filter(pattern.fullmatch, words))

    def _ecosystems_of(self, source: SourceTree) -> list[Ecosystem]:
        """Take those that the checkout declares. If the repro names some of them, only those."""
        paths = [*source.folder.glob("*"), *source.folder.glob("requirements/*")]
        names = [str(path.relative_to(source.folder)) for path in paths]
        present = [
            each
            for each in self.ecosystems.values()
            if any(re.fullmatch(each.manifests, name) for name in names)
        ]
        programs = self._programs()
        named = [each for each in present if any(re.fullmatch(each.programs, p) for p in programs)]
        return named or present

    def _shared_folder(
        self, ecosystem: Ecosystem, resolution: Resolution, target: Target, source: SourceTree
    ) -> Path:
        upstream = target.held.upstream if target.held else None
        if upstream and upstream.ecosystem != ecosystem.name:
            upstream = None

        def make(folder: Path) -> None:
            replacement = upstream and self._build(ecosystem, upstream, resolution.runtime)
            self._context.progress.working(f"Installing {target}", is_slow=True)
            ecosystem.install(resolution, source, folder, replacement)

        interpreter = ecosystem.interpreter(resolution.runtime)
        # Installed scripts and links hold paths. Another repository's code may have made others.
        place = (self._context.cache.root, interpreter.python, self._recipe.source.repo)
        key = digest(
            _LAYOUT, resolution.packages, resolution.files, interpreter.key, upstream, place
        )
        entry = self._context.cache.entry("environments", f"{ecosystem.name}-{key}", make)
        return self._in_use.enter_context(entry)

    def _build(self, ecosystem: Ecosystem, upstream: Upstream, runtime: str) -> UpstreamBuild:
        self._context.progress.working(
            f"Building {upstream.name} at {upstream.commit[:10]}", is_slow=True
        )
        repository = Source(repo=upstream.repo, clones=self._recipe.source.clones)
        source = self._check_out(repository, Target(upstream.commit))
        folder = emptied(source.folder.with_name("built"))
        wanted = Wanted(source.date, runtime)
        ecosystem.build(upstream.name, source, wanted, folder)
        return UpstreamBuild(upstream.name, upstream.version, folder)

    def _check_out(self, repository: Source, target: Target) -> SourceTree:
        context = self._context
        if repository.repo not in self._checkouts:
            slot = context.cache.slot("workspaces", f"manifests-{repository_key(repository.repo)}")
            checkout = Checkout(context.enter_context(slot))
            context.callback(checkout.stop_watching)
            self._checkouts[repository.repo] = (checkout, Trees(context.mirrors, repository))
        checkout, trees = self._checkouts[repository.repo]
        try:
            checked_out = checkout.switch(trees.of(target))
        except MissingSubmoduleError as error:
            raise NoSolution(error.cause) from None
        date = self.date_of(target.commit, repository.repo)
        return SourceTree(
            checkout.folder, target.key, date, checkout.undoing_writes, checked_out.borrowed
        )


def _compare(old: Resolution, new: Resolution) -> Iterator[tuple[str, str, str]]:
    """Yield each name with a version before and after. Of several, those of one line are paired."""
    for name in sorted({name for name, _ in set(old.packages) ^ set(new.packages)} | {*old.direct}):
        had, has = ([version for n, version in each.packages if n == name] for each in (old, new))
        gone, come = [v for v in had if v not in has], [v for v in has if v not in had]
        direct = (old.direct.get(name, ""), new.direct.get(name, ""))
        pairs = [direct] if all(direct) and direct[0] != direct[1] else []
        for version in gone:
            if not (pairs and pairs[0][0] == version):
                nearness = partial(_shared_start, version)
                pairs.append((version, max(come or has, key=nearness, default="")))
        pairs += [("", version) for version in come if all(version != to for _, to in pairs)]
        yield from ((name, *pair) for pair in pairs)


def _shared_start(one: str, other: str) -> int:
    """Count the leading numbers that two versions have in common."""
    return len(list(takewhile(bool, map(eq, one.split("."), other.split(".")))))
