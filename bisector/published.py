"""List a package's releases and their tags, for a recipe that names only the package."""

from bisector.context import Context
from bisector.environment.index import list_versions
from bisector.errors import MachineError, UsageError
from bisector.git.names import match_tags
from bisector.git.project import Project
from bisector.git.remotes import remote_heads
from bisector.recipe.schema import Recipe, Release, Releases


def list_published(releases: Releases, recipe: Recipe, context: Context) -> Releases:
    """Fill in the versions. For a search of the source, only tagged ones within its ends count."""
    context.progress.working(f"Listing the releases of {releases.package}")
    versions = list_versions(releases.package, releases.find_links, recipe.hints.versions)
    try:
        names = remote_heads(recipe.source.repo)
    except (MachineError, UsageError):
        if not context.options.releases_only:
            raise
        names = {}
    tags = match_tags(releases.package, versions, names)
    if releases.tag != Releases.model_fields["tag"].default:
        spelled = {version: releases.tag.replace("{version}", version) for version in versions}
        tags = {version: tag for version, tag in spelled.items() if tag in names}
    if not context.options.releases_only:
        if not tags:
            raise UsageError(
                f"No tag of the repository matches a release of {releases.package}, "
                f"such as {versions[-1]}.",
                "Run `git fetch --tags` in the clone, or set `tag` under [releases] in a recipe. "
                "To try the releases alone, give --releases-only.",
            )
        versions = list(tags)
        if recipe.source.bad:
            project = Project(context.mirrors, recipe, context.progress)
            versions = _within_ends({version: names[tag] for version, tag in tags.items()}, project)
    elif recipe.source.bad:
        versions = _between_versions(versions, tags, recipe, context)
    listed = [Release(version=version, tag=tags.get(version)) for version in versions]
    return releases.changed(versions=listed)


def _between_versions(
    versions: list[str], tags: dict[str, str], recipe: Recipe, context: Context
) -> list[str]:
    """Keep the releases between the ends, without the history: an end must name a release."""
    assert recipe.releases
    package, source = recipe.releases.package, recipe.source
    positions: list[int | None] = []
    for end in (*source.good_ends, source.bad or ""):
        named = match_tags(package, versions, [end]) or [v for v in tags if tags[v] == end]
        positions.append(next(map(versions.index, named), None))
        if not named and end not in ("HEAD", source.main):
            context.progress.warn(f"'{end}' names no release, so it does not bound those tried.")
    *goods, bad = positions
    known = [position for position in positions if position is not None]
    start = min(known) if goods and None not in goods else 0
    return versions[start : len(versions) if bad is None else max(known) + 1]


def _within_ends(commits: dict[str, str], project: Project) -> list[str]:
    """Go by dates, since releases often lie on branches of their own."""
    goods, bad = project.given_ends
    repository = project.repository
    wanted = {*commits.values(), *(end.commit for end in (*goods, bad))}
    dates = {facts.commit: facts.committed for facts in repository.describe(wanted)}
    ends = [dates[end.commit] for end in (*goods, bad)]
    oldest = min(ends) if goods else 0
    return [version for version, commit in commits.items() if oldest <= dates[commit] <= max(ends)]
