"""Make every path in a recipe absolute, so that it means the same from any folder."""

import difflib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from bisector.errors import UsageError
from bisector.process import run_child
from bisector.recipe.decoding import exists, nearest_path
from bisector.recipe.layers import Layers, expand_home
from bisector.recipe.schema import Build, Choices, Recipe, Repro, Source
from bisector.recipe.toml_file import Key

# Their arguments name targets and subcommands, whatever files and folders have those names.
_TASK_RUNNERS = re.compile(r"g?make|ninja|npm|yarn|pnpm|cargo|go|mvnw?|gradlew?|just|rake|bazel")
_OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # Set in a hook.
_WITHOUT_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}  # A partial clone's.
_SCRIPT_SUFFIXES = (".sh", ".py", ".c", ".cc", ".cpp")


def is_remote(repo: str) -> bool:
    """Whether this is a URL by git's rule: a colon before any slash, but not a Windows drive."""
    return bool(re.match(r"[^/:]{2,}:", repo))


def split_word(word: str) -> tuple[str, str, str]:
    """Split an argument into its `--option=`, the part that may be a path, and its `::test`."""
    option = re.match(r"--?\w[\w-]*=", word)
    start = option.end() if option else 0
    path, separator, test = word[start:].partition("::")
    return word[:start], path, separator + test


def is_compiled(file: Path) -> bool:
    """Whether a file is a compiled program or library."""
    with file.open("rb") as stream:
        return stream.read(7).startswith((b"\x7fELF", b"!<arch>"))


def resolve_paths(recipe: Recipe, layers: Layers) -> Recipe:
    """Make the recipe's paths absolute. Raises UsageError for one that does not exist."""
    resolver = _Resolver(layers)
    source = resolver.source(recipe.source)
    releases = recipe.releases and recipe.releases.changed(
        find_links=resolver.paths(recipe.releases.find_links, "releases", "find_links"),
    )
    return recipe.changed(
        source=source,
        repro=resolver.repro(recipe.repro, source.repo),
        releases=releases,
        build=recipe.build and resolver.build(recipe.build),
        choices=recipe.choices and resolver.choices(recipe.choices, source.repo),
    )


@dataclass(frozen=True)
class _Resolver:
    layers: Layers

    def source(self, source: Source) -> Source:
        redirects = {
            old: self._repository(new, ("source", "redirects", old))
            for old, new in source.redirects.items()
        }
        repo = self._repository(source.repo, ("source", "repo"))
        clones = self.paths(source.clones, "source", "clones")
        prebuilt = source.prebuilt
        if prebuilt and not is_remote(prebuilt):
            prebuilt = str(_absolute(self.layers.folder(("source", "prebuilt")), Path(prebuilt)))
        patches = self._patches(source.patches, ("source", "patches"))
        return source.changed(
            repo=repo,
            redirects=redirects,
            clones=clones,
            prebuilt=prebuilt,
            patches=patches,
        )

    def build(self, build: Build) -> Build:
        eras = [
            era.changed(patches=self._patches(era.patches, ("build", "eras", index, "patches")))
            for index, era in enumerate(build.eras)
        ]
        patches = self._patches(build.patches, ("build", "patches"))
        unneeded = build.unneeded and self._file(build.unneeded, ("build", "unneeded"))
        return build.changed(patches=patches, eras=eras, unneeded=unneeded)

    def repro(self, repro: Repro, repo: str) -> Repro:
        pytest = repro.pytest
        if not repro.pytest_revision:
            pytest = [self._word(test, "pytest", repo) for test in pytest]
        return repro.changed(
            command=self._words(repro.command, "command", repo),
            prepare=self._words(repro.prepare, "prepare", repo),
            pytest=pytest,
            files=[*self.paths(repro.files, "repro", "files"), *self._folders(repro.command, repo)],
            overlay={
                name: self._file(file, ("repro", "overlay", name))
                for name, file in repro.overlay.items()
            },
        )

    def choices(self, choices: Choices, repo: str) -> Choices:
        return choices.changed(commands=[self._words(c, "command", repo) for c in choices.commands])

    def paths(self, paths: list[Path], *key: str | int) -> list[Path]:
        return [self._path(path, (*key, index)) for index, path in enumerate(paths)]

    def _patches(self, paths: list[Path], key: Key) -> list[Path]:
        return [self._file(path, (*key, index)) for index, path in enumerate(paths)]

    def _file(self, path: Path, key: Key) -> Path:
        if not (file := self._path(path, key)).is_file():
            raise self._usage_error(key, f"{file} is not a file", "Name each file.")
        return file

    def _path(self, path: Path, key: Key, cure: str = "") -> Path:
        absolute = _absolute(self.layers.folder(key), path)
        if not exists(absolute):
            if "\\" in str(path):
                cure = "Separate folders with /, not with a backslash."
            raise self._usage_error(
                key, f"{absolute} does not exist", cure or nearest_path(absolute)
            )
        return absolute

    def _repository(self, repo: str, key: Key) -> str:
        if not repo.strip():
            raise self._usage_error(key, "it is empty", "Give a git URL or a local path.")
        if is_remote(repo):
            return repo.strip()
        lacks_scheme = re.match(r"[\w-]+(\.[\w-]+)+/", repo)
        cure = f"For a URL, write https://{repo}" if lacks_scheme else ""
        return str(self._path(Path(repo), key, cure))

    def _words(self, words: list[str], name: str, repo: str) -> list[str]:
        resolved = []
        for index, word in enumerate(words):
            before = words[index - 1] if index else None
            is_name = _names_a_program(word, before) or _names_a_target(words, index)
            if is_name or (index and name == "command" and self._is_left_to_checkout(word, repo)):
                resolved.append(word)
            else:
                resolved.append(self._word(word, name, repo))
        return resolved

    def _is_left_to_checkout(self, word: str, repo: str) -> bool:
        """Whether a command-line argument stays relative, and so refers to the checkout.

        `build` may not be a path at all, and `./app` may be built anew for each revision.
        """
        text = split_word(word)[1]
        path = Path(text)
        is_from_file = self.layers.holder(("repro", "command"))
        if is_from_file or not path.parts or path.is_absolute() or ".." in path.parts:
            return False
        is_in_clone = Path.cwd().resolve() == Path(repo).resolve()
        if not exists(path) or not os.access(path, os.R_OK):
            return False
        if path.is_dir():
            return is_in_clone or "/" not in text
        return is_in_clone and path.is_file() and is_compiled(path) and _is_ignored(text)

    def _folders(self, words: list[str], repo: str) -> list[Path]:
        """List the caller's folders that arguments may name, for checkouts that lack them."""
        names = [
            split_word(word)[1]
            for index, word in enumerate(words)
            if index
            and self._is_left_to_checkout(word, repo)
            and not (_names_a_target(words, index) or _names_a_program(word, words[index - 1]))
        ]
        is_in_clone = Path.cwd().resolve() == Path(repo).resolve()
        return [
            _absolute(Path.cwd(), Path(name))
            for name in names
            if Path(name).is_dir()
            and not (is_in_clone and (_is_tracked(name) or _is_ignored(name)))
        ]

    def _word(self, word: str, name: str, repo: str) -> str:
        """Make the path in an argument absolute, if it names a local file."""
        option, path, test = split_word(word)
        if not path.strip("./") or path.startswith(("/", "-", "$")):
            return word
        file, folder = self.layers.holder(("repro", name)), self.layers.folder(("repro", name))
        if not exists(folder / expand_home(path)):
            if file and name != "pytest":
                self._refuse_misspelling(folder / expand_home(path), word, name)
            return word
        # Typed in the repository, a tracked file means each revision's, as in `git bisect run`.
        if not file and folder.resolve() == Path(repo).resolve() and _is_tracked(path):
            return word
        return f"{option}{_absolute(folder, Path(path))}{test}"

    def _refuse_misspelling(self, missing: Path, word: str, name: str) -> None:
        """Raise UsageError if a missing script's name is nearly that of one beside the recipe.

        Any other missing script is assumed to be in the checkout.
        """
        if missing.suffix not in _SCRIPT_SUFFIXES or not exists(missing.parent):
            return
        beside = [file.name for file in missing.parent.glob(f"*{missing.suffix}")]
        if near := difflib.get_close_matches(missing.name, beside, n=1, cutoff=0.85):
            raise self._usage_error(
                ("repro", name),
                f"{missing} does not exist",
                f"Did you mean '{near[0]}'? For the checkout's file, write $BISECTOR_SOURCE/{word}",
            )

    def _usage_error(self, key: Key, cause: str, cure: str) -> UsageError:
        return UsageError(f"{self.layers.place(key)}{self.layers.name(key)}: {cause}.", cure)


def _names_a_program(word: str, before: str | None) -> bool:
    """Whether an argument is looked up by name, like `python` or `-m json.tool`."""
    if "/" in word:
        return False
    return before == "-m" or (before in (None, "env") and not Path(word).suffix[1:].isalpha())


def _names_a_target(words: list[str], index: int) -> bool:
    """Whether an argument is a target, as in `make build` but not in `make -C build`."""
    if not any(_TASK_RUNNERS.fullmatch(Path(word).name) for word in words[:index]):
        return False
    is_value = words[index - 1] in ("-f", "-C", "-I", "--file", "--directory", "--prefix")
    return not is_value and bool(re.fullmatch(r"\w[\w:-]*", words[index]))


def _absolute(folder: Path, path: Path) -> Path:
    # Links are kept: a virtual environment's python is one.
    return Path(os.path.normpath(folder / expand_home(path)))


def _is_tracked(path: str) -> bool:
    return _git_succeeds("--literal-pathspecs", "ls-files", "--error-unmatch", "--", path)


def _is_ignored(path: str) -> bool:
    return _git_succeeds("check-ignore", "--", path)


def _git_succeeds(*words: str) -> bool:
    env = {name: value for name, value in os.environ.items() if name not in _OTHER_REPOSITORY}
    try:
        return run_child(["git", *words], env | _WITHOUT_FETCHING).returncode == 0
    except FileNotFoundError:
        return False
