"""Gives a confined command the user's package indexes, and folders for what it downloads.

Settings go in files of the command's private home folder: a shell drops variables such as
`npm_config_@acme:registry`, and uv has none for most of a uv.toml. No repro can read those files.
"""

import json
import netrc
import os
import re
import shlex
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from bisector import masking
from bisector.environment import settings
from bisector.environment.programs import is_shared
from bisector.sandbox.command import Command

CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")
_PROXY = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)
_PIP_KEYS = """index-url extra-index-url find-links no-index constraint trusted-host proxy cert
    client-cert default-timeout"""
_GO_VARIABLE = r"GO(?:NO)?(?:PROXY|SUMDB)|GOPRIVATE"
_OTHER_VARIABLE = re.compile(
    r"YARN_(NPM_)?REGISTRY(_SERVER)?|COREPACK_NPM_REGISTRY|CARGO_HTTP_\w+"
    rf"|CARGO_REGISTRIES_\w+_(INDEX|PROTOCOL)|{_GO_VARIABLE}"
    r"|NODE_EXTRA_CA_CERTS|REQUESTS_CA_BUNDLE|SSL_CLIENT_CERT"
)
_YARN_KEY = re.compile(r"npm[A-Z]\w+|https?[A-Z]\w+|unsafeHttp\w+|enableStrictSsl|networkSettings")


@dataclass(frozen=True)
class IndexAccess:
    variables: Mapping[str, str]
    readable: tuple[Path, ...]
    home: Mapping[str, Path]

    def given_to(self, command: Command) -> Command:
        """Return the command with the network and the indexes. Its own variables win."""
        return replace(
            command,
            env={**self.variables, **command.env},
            readable=[*command.readable, *self.readable, *self.home.values()],
            home={**command.home, **self.home},
            network=True,
        )


@contextmanager
def index_access(
    clone: Path | None = None, npm_logins: Literal["all", "named", "none"] = "named"
) -> Iterator[IndexAccess]:
    """Yield the access. `clone` is the user's work tree, whose .npmrc counts as theirs.

    `npm login` leaves a token that can publish. So by default the command gets only the logins for
    registries that a setting names.
    """
    import tomlkit

    indexes, links = settings.python_sources()
    npm = settings.npm_settings(clone)
    if npm_logins == "named":
        hosts = {urlsplit(value).netloc for key, value in npm if key.endswith("registry")}
        npm = [pair for pair in npm if pair[0][:2] != "//" or urlsplit(pair[0]).netloc in hosts]
    elif npm_logins == "none":
        npm = [pair for pair in npm if not settings.NPM_LOGIN.fullmatch(pair[0])]
    files = {
        ".config/uv/uv.toml": tomlkit.dumps(settings.uv_settings()),
        ".netrc": _logins_for([*indexes, *links]),
        ".npmrc": "".join(f"{key}={value}\n" for key, value in npm),
        ".yarnrc.yml": _yarn_settings(dict(npm), has_logins=npm_logins != "none"),
    }
    variables = _index_variables()
    for name in re.findall(r"\$\{(\w+)", files[".npmrc"] + files[".yarnrc.yml"]):
        if name in os.environ:
            variables[name] = os.environ[name]
            masking.add_variable(name, os.environ[name])
    home = {".local/share/uv/credentials/credentials.toml": settings.uv_credentials()}
    if npm_logins != "none":
        home[".config/pnpm/config.yaml"] = settings.pnpm_folder() / "config.yaml"
        home[".yarnrc"] = Path.home() / ".yarnrc"
    home = {name: file for name, file in home.items() if file.is_file()}
    for file in home.values():
        masking.add_file(file)
    named = _files_named_in([*variables.values(), *indexes, *links, *dict(npm).values()])
    with tempfile.TemporaryDirectory(prefix="bisector-indexes-") as folder:
        for name, text in files.items():
            home[name] = Path(folder, Path(name).name)
            home[name].touch(0o600)
            home[name].write_text(text)
        yield IndexAccess(variables, tuple(named), home)


def proxy_variables() -> dict[str, str]:
    """Return the caller's variables for proxies and certificates."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in CERTIFICATES or _PROXY.fullmatch(name)
    }


def cache_variables(folder: Path) -> dict[str, str]:
    """Have uv and Node's package managers keep their downloads in a folder."""
    return {
        "UV_CACHE_DIR": str(folder / "uv"),
        "UV_LINK_MODE": "copy",
        "npm_config_cache": str(folder / "npm"),
        "npm_package_config_node_gyp_devdir": str(folder / "node-gyp"),
        # Every pnpm keeps its store there. Since 11 it ignores npm's variables.
        "PNPM_HOME": str(folder / "pnpm"),
        "YARN_CACHE_FOLDER": str(folder / "yarn"),
        # Yarn 4 ignores that one, unless its global cache is turned off.
        "YARN_GLOBAL_FOLDER": str(folder / "yarn-global"),
        "COREPACK_HOME": str(folder / "corepack"),
    }


def _index_variables() -> dict[str, str]:
    variables = {}
    with suppress(OSError):
        go = (Path.home() / ".config/go/env").read_text(errors="replace")
        variables = dict(re.findall(rf"(?m)^({_GO_VARIABLE}) *= *(\S+)", go))
    for name, value in settings.uv_variables().items():
        kinds = (_PROXY, settings.UV_VARIABLE, _OTHER_VARIABLE)
        if name in CERTIFICATES or any(kind.fullmatch(name) for kind in kinds):
            variables[name] = value
    # Our own installs retry whole commands. A build command is left to its tools.
    variables.pop("UV_HTTP_RETRIES", None)
    for key, value in settings.pip_settings().items():
        if key in _PIP_KEYS.split():
            variables[f"PIP_{key.upper().replace('-', '_')}"] = " ".join(value.split())
    masking.add_urls(" ".join(variables.values()))
    return variables


def _logins_for(urls: Iterable[str]) -> str:
    """Return a .netrc with the user's logins for these indexes, and for no other host."""
    try:
        known = netrc.netrc(os.environ.get("NETRC") or Path.home() / ".netrc").hosts
    except (OSError, ValueError, netrc.NetrcParseError):
        return ""
    lines = []
    for host in sorted(known.keys() & {urlsplit(url).hostname for url in urls}):
        user, _, password = known[host]
        masking.add_secret(password or "")
        lines.append(
            shlex.join(["machine", host, "login", user, "password", password or ""]) + "\n"
        )
    return "".join(lines).replace("'", '"')


def _yarn_settings(npm: dict[str, str], *, has_logins: bool) -> str:
    """Return a .yarnrc.yml. Yarn 2 and later read no .npmrc, so that is translated."""
    import yaml

    urls = {key: value for key, value in npm.items() if key.endswith("registry")}
    yarn: dict[str, Any] = {
        "npmRegistryServer": urls.get("registry"),
        "npmScopes": {
            key[1:].partition(":")[0]: {"npmRegistryServer": url}
            for key, url in urls.items()
            if key[0] == "@"
        },
        "npmRegistries": {
            key.removesuffix(":_authToken").rstrip("/"): {
                "npmAuthToken": token,
                "npmAlwaysAuth": True,
            }
            for key, token in npm.items()
            if key.endswith(":_authToken")
        },
        "unsafeHttpWhitelist": [
            urlsplit(url).hostname for url in urls.values() if url[:5] == "http:"
        ],
    }
    own = Path.home() / ".yarnrc.yml"
    if has_logins and own.is_file():
        masking.add_file(own)
        with suppress(OSError, yaml.YAMLError, AttributeError):
            listed = yaml.safe_load(own.read_bytes()).items()
            yarn |= {key: value for key, value in listed if _YARN_KEY.fullmatch(key)}
    return json.dumps({key: value for key, value in yarn.items() if value})


def _files_named_in(values: Iterable[str]) -> list[Path]:
    """List the certificates and the folders of packages that a sandbox must show."""
    words = [word for value in values for word in (value, *re.split(r"[\s,]", value))]
    paths = [Path(unquote(word[7:]) if word[:7] == "file://" else word) for word in words]
    # The pages of a local index link to files that lie beside it.
    paths += [path.parent for path in paths if path.name == "simple"]
    return [path for path in dict.fromkeys(paths) if path.is_absolute() and not is_shared(path)]
