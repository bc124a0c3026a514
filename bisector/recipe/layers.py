"""Merges the layers of a recipe: the files that it extends, its own, the options, and eras."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from bisector.environment.conda import package_name
from bisector.errors import UsageError
from bisector.recipe.decoding import exists, nearest_path
from bisector.recipe.schema import CMAKE_KEYS, FORMAT, Recipe, flags, selecting_keys
from bisector.recipe.toml_file import Key, TomlFile, follow
from bisector.text import one_line

RECIPE_FILE = "recipe.toml"
LONGEST_CHAIN = 16


def recipe_file(path: Path) -> Path:
    """Return the absolute path of the recipe's file, given that file or its folder."""
    if exists(path) and path.is_dir():
        path /= RECIPE_FILE
    # The file itself may be a link: its relative paths start where the user sees it.
    return (path.parent.resolve() if exists(path.parent) else path.parent.absolute()) / path.name


@dataclass(frozen=True)
class Layers:
    files: list[TomlFile]
    """The recipe first, then what it extends. Empty for a recipe made from options."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The keys that the command line gives, by table. They lie on top of the files."""

    @classmethod
    def read(cls, path: Path, options: Mapping[str, Any] | None = None) -> Self:
        files = [TomlFile.read(recipe_file(path))]
        while True:
            _check_format(files[-1])
            if "extends" not in files[-1].data:
                return cls(files, options or {})
            files.append(TomlFile.read(_find_extended(files)))

    def merged(self) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for file in reversed(self.files):
            # An inherited name would make two recipes overwrite each other's results.
            data.pop("issue", None)
            _drop_alternatives(data, file.data)
            data = _merge(data, file.data)
        data.pop("extends", None)
        _drop_alternatives(data, self.options)
        return _merge_options(data, self.options)

    def holder(self, key: Key) -> TomlFile | None:
        """Find the file that gives a key's value. None means that the command line does."""
        # A list is replaced whole, so its items come from the file that has the list.
        at = next((at for at, part in enumerate(key) if isinstance(part, int)), len(key))
        file = max(self.files, key=lambda file: follow(file.data, key[:at])[0], default=None)
        if at < 2 or follow(self.options, key[:at])[0] < at:
            return file
        added = [name for name, flag in flags().items() if flag.adds]
        if file and key[:at] in added and at < len(key):
            depth, items = follow(file.data, key[:at])
            if depth == at and int(key[at]) < len(_as_list(items)):
                return file
        return None

    def folder(self, key: Key) -> Path:
        """Return the folder at which a value's relative paths start."""
        file = self.holder(key)
        return file.path.parent if file else Path.cwd()

    def place(self, key: Key) -> str:
        """Return the "file, line N: " that starts a message about a value."""
        file = self.holder(key)
        return f"{file.place(key)}: " if file else ""

    def name(self, key: Key) -> str:
        """Name a key as the user gave it: `--timeout`, or `repro.timeout` in backticks."""
        flag = next((flag for name, flag in flags().items() if name == key[:2]), None)
        return flag.name if flag and not self.holder(key) else f"`{dotted(key)}`"


def in_eras(recipe: Recipe, eras: Collection[int]) -> Recipe:
    """Return the recipe with the settings of the eras at these indices merged in."""
    if not recipe.build:
        return recipe
    build, environment = recipe.build, recipe.environment
    for era in (recipe.build.eras[index] for index in sorted(eras)):
        packages = {package_name(spec): spec for spec in [*build.conda, *era.conda]}
        build = build.changed(
            conda=list(packages.values()),
            options=_overridden(build.options, era.options),
            env=build.env | era.env,
            patches=[*build.patches, *era.patches],
            replacements=[*build.replacements, *era.replacements],
            downloads=build.downloads if era.downloads is None else era.downloads,
            targets=era.targets or build.targets,
        )
        environment = era.environment or environment
    return recipe.changed(build=build.changed(eras=[]), environment=environment)


def dotted(key: Key) -> str:
    """Format a key as `build.eras.name`, without list indices."""
    return ".".join(one_line(part, 60) for part in key if isinstance(part, str))


def _overridden(options: Mapping[str, str], newer: Mapping[str, str]) -> dict[str, str]:
    """Merge CMake options, the newer winning. NAME and NAME:BOOL count as one option."""
    names = {name.partition(":")[0] for name in newer}
    return {k: v for k, v in options.items() if k.partition(":")[0] not in names} | dict(newer)


def _check_format(file: TomlFile) -> None:
    version = file.data.get("format", FORMAT)
    if isinstance(version, int) and version > FORMAT:
        raise UsageError(
            f"{file.place(('format',))}: this recipe has format {version}, "
            f"and this bisector reads format {FORMAT}.",
            "Upgrade bisector.",
        )


def _find_extended(files: list[TomlFile]) -> Path:
    last = files[-1]
    name = last.data["extends"]

    def refuse(cause: str, cure: str) -> UsageError:
        return UsageError(f"{last.place(('extends',))}: `extends` {cause}.", cure)

    if not isinstance(name, str) or not name or "\0" in name:
        raise refuse("is not a path", 'Name one file, such as "../shared.toml".')
    path = recipe_file(last.path.parent / expand_home(name))
    if not exists(path):
        raise refuse(f"names {path}, which does not exist", nearest_path(path))
    if any(path.samefile(file.path) for file in files):
        circle = " → ".join(str(step) for step in (*(file.path for file in files), path))
        raise refuse(f"goes round in a circle: {circle}", "Remove one `extends`.")
    if len(files) >= LONGEST_CHAIN:
        raise refuse(f"goes through more than {LONGEST_CHAIN} files", "Merge some of them.")
    return path


def expand_home(path: str | Path) -> Path:
    return Path(path).expanduser() if Path(path).parts[:1] == ("~",) else Path(path)


def _drop_alternatives(data: dict[str, Any], upper: Mapping[str, Any]) -> None:
    """Remove the keys that an upper layer's choice of a predicate or a builder replaces."""
    for name in ("repro", "build"):
        table, given = data.get(name), upper.get(name)
        if not (isinstance(table, dict) and isinstance(given, dict)):
            continue
        replaced: list[str] = []
        if selecting_keys(name, given):
            replaced += [*selecting_keys(name, table), *(CMAKE_KEYS if name == "build" else ())]
        if name == "repro":
            replaced += ["pytest", "pytest_revision"] if "command" in given else []
            replaced += ["command", "junit"] if "pytest" in given else []
        for each in (table, *_eras(table)):
            for key in replaced:
                each.pop(key, None)


def _merge_options(data: dict[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Merge as for a file, except that some options add to a list, and that eras yield too."""
    merged = _merge(data, options)
    for (table, key), flag in flags().items():
        depth, items = follow(data, (table, key))
        if flag.adds and depth == 2 and key in options.get(table, ()):
            merged[table][key] = [*_as_list(items), *options[table][key]]
    repro, build = options.get("repro", {}), options.get("build", {})
    if "pytest" in repro and "pytest_revision" not in repro:
        merged["repro"].pop("pytest_revision", None)
    for settings in (merged["build"], *_eras(merged["build"])) if build else ():
        if "options" in build and isinstance(own := settings.get("options", {}), dict):
            settings["options"] = _overridden(own, build["options"])
        if "targets" in build:
            settings["targets"] = build["targets"]
    return merged


def _eras(build: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [era for era in _as_list(build.get("eras")) if isinstance(era, dict)]


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in over.items():
        if isinstance(value, dict):
            under = merged.get(name)
            merged[name] = _merge(under if isinstance(under, dict) else {}, value)
        else:
            merged[name] = value
    return merged
