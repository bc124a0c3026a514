"""Node's packages. npm resolves and installs them, unless the lock file is pnpm's or Yarn's."""

import json
import os
import re
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from bisector.context import Context
from bisector.dependencies.ecosystem import (
    Attached,
    Ecosystem,
    Published,
    Resolution,
    SourceTree,
    UpstreamBuild,
    Wanted,
)
from bisector.environment.index import is_on_this_machine
from bisector.environment.installer import NoSolution, run_installer
from bisector.environment.programs import installation, on_machine
from bisector.environment.provider import Environment
from bisector.recipe.schema import Recipe
from bisector.store.files import digest, lay_over, remove_tree
from bisector.text import one_line

_LOCK = "package-lock.json"
_SHRINKWRAP = "npm-shrinkwrap.json"
_OTHER_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}
_MANAGER = "manager"
"""In a resolution's files: the package that installs it, if that is not npm."""
_MOVED = "0.0.0-moved"
"""In a lock file: a version that no range accepts, so that npm replaces it."""
_MOST_PASSES = 8
_PNPM_FOR_LOCK = {"5.3": 6, "5.4": 7, "6.0": 8, "6.1": 8}
_VERSION = re.compile(r"(\d+)\.(\d+)\.(\d+)(?:-([\w.-]+))?(?:\+[\w.-]+)?")
_VARIABLES = {
    "npm_config_audit": "false",
    "npm_config_fund": "false",
    "npm_config_update_notifier": "false",
    "npm_config_fetch_retries": "0",  # The whole command is retried.
    "pnpm_config_verify_deps_before_run": "false",
    "YARN_NODE_LINKER": "node-modules",
    "YARN_ENABLE_TELEMETRY": "0",
}


class Node(Ecosystem):
    name = "node"
    programs = r"node|np[mx]|pnpm|yarn"
    manifests = (
        r"(?:.*/)?package\.json|package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|yarn\.lock"
    )
    settings = ".npmrc"

    def __init__(self, context: Context, recipe: Recipe) -> None:
        super().__init__(context, recipe)
        self._managers: dict[str, Environment] = {}

    def interpreter(self, runtime: str) -> Environment:
        return self._node

    @cached_property
    def _node(self) -> Environment:
        """The recipe's Node, else the caller's, else conda-forge's."""
        conda, environments = self.recipe.environment.conda, self.context.environments
        packages = environments.get(conda)
        given = [folder / "node" for folder in packages.path if (folder / "node").exists()]
        if not (node := next(iter(given), None) or on_machine("node")):
            packages = environments.get([*conda, "nodejs"])
            node = packages.path[-1] / "node"
        # A version manager's shim needs the caller's home, so the real program is asked for.
        asked = run_installer([node, "-p", "process.execPath + ' ' + process.version"], os.environ)
        program, _, version = asked.output.strip().rpartition(" ")
        node = Path(program or node)
        npm = node.with_name("npm") if node.with_name("npm").exists() else on_machine("npm") or node
        return replace(
            packages,
            key=digest(packages.key, version),
            path=tuple(dict.fromkeys([*packages.path, node.parent, npm.parent])),
            readable=(*packages.readable, *installation(node), *installation(npm)),
            variables={**packages.variables, **_VARIABLES},
        )

    def resolve(self, source: SourceTree, wanted: Wanted) -> Resolution:
        manifest = _read_manifest(source)
        has_npm_lock = source.read(_LOCK) or source.read(_SHRINKWRAP)
        keeps_lock = not (wanted.start or wanted.is_unlocked)
        asked = [pair for section in _sections(manifest) for pair in section.items()]
        for name, manager in _OTHER_LOCKS.items():
            is_theirs = not has_npm_lock or str(manifest.get("packageManager")).startswith(manager)
            if is_theirs and keeps_lock and (text := source.read(name)):
                files = {name: text, _MANAGER: _manager_for(manager, manifest, text)}
                locked, ranges = _read_other_lock(name, text)
                direct = {n: ranges[f"{n}@{spec}"] for n, spec in asked if f"{n}@{spec}" in ranges}
                return Resolution(packages=sorted(locked), direct=direct, files=files)
        with source.writable():
            if not keeps_lock:
                for name in (_LOCK, _SHRINKWRAP, *_OTHER_LOCKS):
                    remove_tree(source.folder / name)
            files = _hold_versions(source, wanted) if wanted.start else {}
            _write(source.folder, files)
            # Where a package moves with its dependent, npm takes another pass to reach it.
            for _ in range(_MOST_PASSES):
                self._lock(source, wanted, files)
                if _MOVED not in source.read(_LOCK):
                    break
            lock = _parse(source.read(_SHRINKWRAP) or source.read(_LOCK), _LOCK)
        # A new version of the project itself is no reason to install anew.
        for table in (lock, lock["packages"].get("", {})):
            table.pop("version", None)
        packages = sorted({(name, version) for _, name, version in _locked_packages(lock)})
        is_dated = not packages or has_npm_lock or self._is_dated(packages[0][0])
        undated = [] if is_dated else [name for name, _ in packages]
        names = {name for name, _ in asked}
        top = {n: v for path, n, v in _locked_packages(lock) if path == f"node_modules/{n}"}
        direct = {name: version for name, version in top.items() if name in names}
        files[_LOCK] = json.dumps(lock)
        return Resolution(packages=packages, direct=direct, files=files, undated=undated)

    def _lock(self, source: SourceTree, wanted: Wanted, files: dict[str, str]) -> None:
        """Have npm write the lock file. It keeps what an existing one pins."""
        words = ["npm", "install", "--package-lock-only", "--package-lock", "--lockfile-version=3"]
        words.append("--ignore-scripts")
        before = f"--before={wanted.date.isoformat()}"
        try:
            self._npm([*words, before], source.folder)
        except NoSolution as error:
            if "ERESOLVE" in error.log and not wanted.moves:
                # Before version 7, npm let conflicts between peers pass.
                self._npm([*words, before, "--legacy-peer-deps"], source.folder)
            elif "ETARGET" in error.log and wanted.is_unlocked:
                files["package.json"] = _without_floors(_read_manifest(source))
                _write(source.folder, files)
                self._npm([*words, before], source.folder)
            elif "ETARGET" in error.log and wanted.start:
                # A pin holds even if the commit's clock was behind.
                self._npm(words, source.folder)
            else:
                raise

    def _is_dated(self, name: str) -> bool:
        """npm takes today's versions without a word, where a registry gives no dates."""
        with suppress(NoSolution):
            return any(release.time for release in self.releases(name))
        return True

    def install(
        self,
        resolution: Resolution,
        source: SourceTree,
        folder: Path,
        replacement: UpstreamBuild | None,
    ) -> None:
        root = folder / "root"
        self._install_in_copy(resolution, source, root)
        if replacement:
            _replace_package(root, replacement)
        for child in list(_outside_modules(root)):
            remove_tree(child)
        for modules in _module_folders(root):
            _link_modules(modules, root, folder / "links")

    def _install_in_copy(self, resolution: Resolution, source: SourceTree, root: Path) -> None:
        source.copy_to(root)
        files = dict(resolution.files)
        manager = files.pop(_MANAGER, "")
        for name in ("binding.gyp", _SHRINKWRAP, _LOCK, *_OTHER_LOCKS):
            remove_tree(root / name)
        _write(root, files)
        # The project's own scripts are run for each revision, and not here.
        for file in _outside_modules(root):
            if file.name == "package.json" and not file.is_symlink():
                with suppress(ValueError, TypeError):
                    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"scripts": {}}))
        # Packages are fetched with the user's logins, and their scripts are then run without.
        if manager.startswith("pnpm"):
            self._npm(["pnpm", "install", "--frozen-lockfile", "--ignore-scripts"], root, manager)
            self._npm(["pnpm", "rebuild", "--recursive"], root, manager, "none")
        elif manager.startswith("@yarnpkg"):
            self._npm(["yarn", "install", "--immutable", "--mode=skip-build"], root, manager)
            self._npm(["yarn", "rebuild"], root, manager, "none")
        else:
            npm = ["npm", "ci", "--package-lock", "--include=dev", "--force"]
            yarn = ["yarn", "install", "--frozen-lockfile", "--ignore-engines"]
            self._npm([*(yarn if manager else npm), "--ignore-scripts"], root, manager)
            if manager or '"hasInstallScript": true' in files[_LOCK]:
                self._npm(["npm", "rebuild"], root, logins="none")

    def attach(
        self, resolution: Resolution, shared: Path, source: SourceTree, folder: Path, overlay: Path
    ) -> Attached:
        manifest = _read_manifest(source)
        tools = self._tools(resolution.files.get(_MANAGER, ""))
        lay_over(shared / "links", overlay)
        _link_project(manifest, overlay / "node_modules")
        scripts = _commands_for(manifest, "preinstall", "install", "postinstall", "prepare")
        if source.read("binding.gyp") and ["npm", "run", "install"] not in scripts:
            scripts.insert(0, ["npm", "exec", "--call", "node-gyp rebuild"])
        if scripts:
            with source.writable() as snapshot:
                lay_over(overlay, source.folder)
                for words in scripts:
                    self.run(words, source.folder, tools, readable=[shared, *source.readable])
                snapshot.copy_changes(overlay)
        modules = "$BISECTOR_SOURCE/node_modules"
        # With NODE_PATH, a plug-in in the shared folder and a script outside find the project.
        variables = {**_VARIABLES, "PATH": f"{modules}/.bin:$PATH", "NODE_PATH": modules}
        return Attached(tools, variables)

    def build(self, name: str, source: SourceTree, wanted: Wanted, folder: Path) -> None:
        files = (
            file for depth in range(4) for file in source.folder.glob("*/" * depth + "package.json")
        )
        naming = re.compile(rf'"name"\s*:\s*"{re.escape(name)}"')
        if not (file := next((f for f in files if naming.search(source.read(f))), None)):
            raise NoSolution(f"the repository has no package.json for {name}")
        manifest, inner = _read_manifest(source, file), file.parent.relative_to(source.folder)
        entry = file.parent / str(manifest.get("main", "index.js"))
        has_entry = entry.exists() or entry.with_name(f"{entry.name}.js").exists()
        root, scripts = folder / "root", _commands_for(manifest, "build", "prepare", "prepack")
        if scripts and not (has_entry and "main" in manifest):
            resolution = self.resolve(source, wanted)
            self._install_in_copy(resolution, source, root)
            lay_over(source.folder, root, lambda child: child == ".git")
            tools = self._tools(resolution.files.get(_MANAGER, ""))
            self.run(scripts[0], root / inner, tools, writable=[root])
        else:
            source.copy_to(root)
        # npm runs `prepare` when it packs, whatever it is told.
        _write(root / inner, {"package.json": json.dumps(manifest | {"scripts": {}})})
        pack = ["npm", "pack", f"--pack-destination={folder}"]
        self.run(pack, root / inner, self._node, writable=[folder])
        with tarfile.open(next(folder.glob("*.tgz"))) as archive:
            archive.extractall(folder, filter="data")

    def releases(self, name: str) -> list[Published]:
        known = self._view(name, "name", "versions", "time")
        versions, times = known.get("versions", []), known.get("time", {})
        versions = filter(_VERSION.fullmatch, [versions] if isinstance(versions, str) else versions)
        return [
            Published(
                each, datetime.fromisoformat(times[each]) if each in times else None, "-" in each
            )
            for each in sorted(versions, key=_order)
        ]

    def repository(self, name: str, version: str, runtime: str) -> str:
        known = self._view(f"{name}@{version}", "name", "repository", "dist")
        given = known.get("repository") or ""
        url = str(given.get("url", "") if isinstance(given, dict) else given).removeprefix("git+")
        if short := re.fullmatch(r"(?:(github|gitlab|bitbucket):)?(\w[\w.-]*/[\w.-]+)", url):
            host = "bitbucket.org" if short[1] == "bitbucket" else f"{short[1] or 'github'}.com"
            return f"https://{host}/{short[2]}"
        if found := re.match(
            r"(?:(?:https?|git|ssh)://(?:git@)?|git@)(\w[\w.-]*(?::\d+)?)[:/]([\w./~-]+)", url
        ):
            return f"https://{found[1]}/{re.sub(r'/tree/.*', '', found[2])}"
        is_local = is_on_this_machine(known.get("dist", {}).get("tarball", ""))
        return url if is_local and url.startswith(("file:///", "/")) else ""

    def requirement_below(self, name: str, version: str) -> str:
        return f"{name}@<{version}"

    def explain(self, log: str) -> str:
        errors = re.findall(r"(?m)^npm (?:error|ERR!) (?!code |A complete log|path )(.+)", log)
        errors = errors or re.findall(r"(?m)^.*(?:ERR_|\berror\b|YN00(?:01|28)).*", log)
        return one_line(" ".join(errors[:3]) or log[-300:], 300)

    def _view(self, package: str, *fields: str) -> dict[str, Any]:
        output = self._npm(["npm", "view", "--json", "--", package, *fields], self.downloads)
        with suppress(ValueError):
            return dict(json.JSONDecoder().raw_decode(output, output.index("{"))[0])
        return {}

    def _npm(
        self,
        words: Sequence[str],
        cwd: Path,
        manager: str = "",
        logins: Literal["all", "none"] = "all",
    ) -> str:
        return self.run(words, cwd, self._tools(manager), npm_logins=logins)

    def _tools(self, manager: str) -> Environment:
        """Return Node, with the revision's version of pnpm or Yarn."""
        if manager and manager not in self._managers:

            def make(folder: Path) -> None:
                self._npm(
                    ["npm", "install", "--prefix=.", "--ignore-scripts", "--", manager], folder
                )

            entry = self.context.cache.entry("environments", f"manager-{digest(manager)}", make)
            folder = self.context.enter_context(entry)
            self._managers[manager] = replace(
                self._node,
                path=(folder / "node_modules/.bin", *self._node.path),
                readable=(*self._node.readable, folder),
            )
        return self._managers.get(manager, self._node)


def _parse(text: str, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError) as error:
        raise NoSolution(f"{name} cannot be read: {error}") from None


def _read_manifest(source: SourceTree, file: str | Path = "package.json") -> dict[str, Any]:
    return _parse(source.read(file), "package.json")


def _sections(manifest: dict[str, Any]) -> list[dict[str, str]]:
    """Return the tables in which a manifest asks for packages, each with a range of versions."""
    names = ("dependencies", "devDependencies", "optionalDependencies")
    return [manifest.get(name) or {} for name in names]


def _commands_for(manifest: dict[str, Any], *scripts: str) -> list[list[str]]:
    """List the commands that run those of these scripts that the manifest has."""
    return [["npm", "run", name] for name in scripts if name in manifest.get("scripts", ())]


def _write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        file = folder / name
        if file.parent.resolve().is_relative_to(folder.resolve()) and file.parent.is_dir():
            file.unlink(missing_ok=True)
            file.write_text(text)


def _order(version: str) -> tuple[object, ...]:
    """Sort as semantic versions do: a pre-release goes before its release."""
    found = _VERSION.fullmatch(version)
    if not found:
        return ()
    parts = [part.zfill(20) if part.isdigit() else part for part in (found[4] or "~").split(".")]
    return (*map(int, found.group(1, 2, 3)), parts)


def _manager_for(manager: str, manifest: dict[str, Any], lock: str) -> str:
    """Name the package of the pnpm or Yarn that the project asks for, or that wrote its lock."""
    asked = re.match(rf"{manager}@(\d[\w.-]*)", str(manifest.get("packageManager")))
    if manager == "pnpm":
        written = re.search(r"lockfileVersion: '?([\d.]+)", lock)
        return f"pnpm@{asked[1] if asked else _PNPM_FOR_LOCK.get(written[1] if written else '', 9)}"
    if not (written := re.search(r"__metadata:\s+version: (\d+)", lock)):
        return "yarn@1"
    return f"@yarnpkg/cli-dist@{asked[1] if asked else 3 if int(written[1]) < 8 else 4}"


def _read_other_lock(name: str, text: str) -> tuple[set[tuple[str, str]], dict[str, str]]:
    """Return the packages of pnpm's or Yarn's lock, and the version for each "name@range"."""
    if name == "yarn.lock":
        entries = re.findall(r'(?m)^(\S.*):\n +version:? "?(\d+\.\d[^\s"]*)', text)
        ranges = {
            each.strip('" ').replace("@npm:", "@"): version
            for heading, version in entries
            for each in heading.split(",")
            if "@workspace:" not in each
        }
        return {(each[: each.index("@", 1)], version) for each, version in ranges.items()}, ranges
    packages = re.findall(
        r"(?m)^  '?/?((?:@[\w.-]+/)?[\w.-]+)[@/](\d+\.\d+\.\d+[a-zA-Z\d.+-]*)", text
    )
    direct = re.findall(
        r"(?m)^ +'?([@\w./-]+)'?:\n +specifier: '?(.*?)'?\n +version: (\d[\w.+-]*)", text
    )
    return set(packages), {f"{name}@{wanted}": version for name, wanted, version in direct}


def _locked_packages(lock: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Yield the path, name and version of each package that is fetched."""
    for path, entry in lock.get("packages", {}).items():
        if "node_modules/" in path and "version" in entry and not entry.get("link"):
            is_from_git = str(entry.get("resolved")).startswith("git")
            name = entry.get("name") or path.rpartition("node_modules/")[2]
            yield path, name, entry["resolved"] if is_from_git else entry["version"]


def _hold_versions(source: SourceTree, wanted: Wanted) -> dict[str, str]:
    """Return the files with which npm keeps the start's versions, but for the moves.

    An override for "name@2.0.0" applies only to dependents whose range allows that version, so
    nothing gets a version that it does not accept. The project's own ranges are replaced by pins.
    """
    assert wanted.start
    start, files = wanted.start, dict[str, str]()
    moved = {(move.name, move.before): move.after for move in wanted.moves}
    preferred = [(move.name, move.after) for move in wanted.moves]
    lock = json.loads(start.files.get(_LOCK, "{}"))
    installed = {path: version for path, _, version in _locked_packages(lock)}
    ranges: dict[str, str] = {}
    if lock:
        # npm applies an override only where the lock file's version will not do.
        for path, name, version in list(_locked_packages(lock)):
            if (name, version) in moved and not lock["packages"][path].get("inBundle"):
                lock["packages"][path] = {"version": _MOVED}
        files[_LOCK] = json.dumps(lock)
        preferred += moved.keys()
    for name in _OTHER_LOCKS.keys() & start.files.keys():
        ranges = _read_other_lock(name, start.files[name])[1]
        ordered = sorted(start.packages, key=lambda pair: _order(pair[1]))
        installed = {f"node_modules/{name}": version for name, version in ordered}
        preferred += reversed(ordered)
    members = [path for path in lock.get("packages", ()) if path and "node_modules" not in path]
    for folder in ["", *members]:
        if not (text := source.read(path := str(Path(folder, "package.json")))):
            continue
        manifest = _parse(text, path)
        for section in _sections(manifest):
            for name, asked in section.items():
                places = (f"{folder}/node_modules/{name}", f"node_modules/{name}")
                version = ranges.get(f"{name}@{asked}") or next(
                    filter(None, map(installed.get, places)), ""
                )
                if version and not re.match(r"npm:|file:|link:", asked):
                    section[name] = moved.get((name, version), version)
        if not folder:
            overrides = {f"{n}@{v}": v for n, v in preferred if _VERSION.fullmatch(v)}
            own = manifest.get("overrides", {})
            manifest["overrides"] = overrides | {n: own[n] for n in own if n not in dict(preferred)}
            manifest.pop("packageManager", None)
        files[path] = json.dumps(manifest | {"version": "0.0.0"} if not folder else manifest)
    return files


def _without_floors(manifest: dict[str, Any]) -> str:
    """Let a manifest take older versions than it asks for."""
    for section in _sections(manifest):
        for name, asked in section.items():
            if found := re.fullmatch(r"[~^]?(\d+\.\d+\.\d+)", asked):
                section[name] = f"{asked} || <{found[1]}"
    return json.dumps(manifest)


def _outside_modules(root: Path) -> Iterator[Path]:
    """Yield the files and links that are in no node_modules."""
    for parent, folders, files in os.walk(root):
        links = [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = [name for name in folders if name != "node_modules"]
        yield from (Path(parent, name) for name in [*files, *links])


def _module_folders(root: Path) -> Iterator[Path]:
    """Yield the node_modules of the project and of its workspaces."""
    for parent, folders, _ in os.walk(root):
        if "node_modules" in folders:
            folders.remove("node_modules")
            yield Path(parent, "node_modules")


def _link_modules(folder: Path, root: Path, links: Path) -> None:
    """Make a folder of links to a node_modules' entries, in which tools can keep their caches."""
    mirror = links / folder.relative_to(root)
    mirror.mkdir(parents=True, exist_ok=True)
    for child in list(folder.iterdir()):
        if not child.is_symlink() and (child.name[0] == "@" or child.name == ".bin"):
            _link_modules(child, root, links)
        elif child.is_symlink() and "node_modules" not in os.path.relpath(child.resolve(), root):
            # It leads to the project's own code, which is each revision's.
            (mirror / child.name).symlink_to(os.path.relpath(child.resolve(), folder.resolve()))
        else:
            (mirror / child.name).symlink_to(child)


def _link_project(manifest: dict[str, Any], modules: Path) -> None:
    """Let the project be required by its name, and put its programs beside the others."""
    name, programs = str(manifest.get("name", "")), manifest.get("bin", {})
    if isinstance(programs, str):
        programs = {name.rpartition("/")[2]: programs}
    links = {name: ".." + "/.." * name.count("/")}
    links |= {f".bin/{program}": f"../../{file}" for program, file in programs.items()}
    for path, target in links.items():
        is_plain = re.fullmatch(r"(@\w[\w.-]*/|\.bin/)?\w[\w.-]*", path)
        link = modules / path
        if is_plain and not (os.path.lexists(link) or link.parent.is_symlink()):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)


def _replace_package(root: Path, replacement: UpstreamBuild) -> None:
    """Put the build in place of each copy of the release. Their own node_modules stay."""
    for file in list(root.glob(f"**/node_modules/{replacement.name}/package.json")):
        is_inside = file.resolve().is_relative_to(root.resolve())
        if is_inside and json.loads(file.read_bytes()).get("version") == replacement.version:
            for child in list(file.parent.iterdir()):
                if child.name != "node_modules":
                    remove_tree(child)
            lay_over(replacement.folder / "package", file.parent)
