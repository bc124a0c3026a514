"""Reads the user's indexes, proxies, certificates and credentials from each tool's settings.

uv reads none of pip's settings, and rattler none of conda's, so those are translated. Only what
says where packages come from is taken, as the rest would change what an installer does or prints.
"""

import configparser
import os
import re
import sys
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import platformdirs

from bisector import masking
from bisector.errors import UsageError
from bisector.store.files import digest

CHANNEL = "conda-forge"
_UV_KEYS = """index index-url extra-index-url no-index find-links index-strategy keyring-provider
    native-tls system-certs allow-insecure-host http-proxy https-proxy no-proxy offline
    exclude-newer"""
UV_VARIABLE = re.compile(
    r"UV_((DEFAULT|EXTRA)_)?INDEX(_URL|_STRATEGY|_\w+_(USERNAME|PASSWORD))?"
    r"|UV_(FIND_LINKS|INSECURE_HOST|NATIVE_TLS|SYSTEM_CERTS|KEYRING_PROVIDER|CREDENTIALS_DIR)"
    r"|UV_(HTTP_\w+|OFFLINE|EXCLUDE_NEWER)"
)
_NPM_KEY = re.compile(
    r"(@[\w.-]+:)?registry|//.+:\w[\w-]*|_auth\w*|_password|username|always-auth"
    r"|(https-|no)?proxy|ca(file|\[\])?|cert|key|strict-ssl|nodedir|ignore-scripts"
)
NPM_LOGIN = re.compile(r"//.*|_.*|username|key")


def uv_variables() -> dict[str, str]:
    """Return the variables for uv: the caller's, plus pip's settings where uv has none."""
    pip, uv = pip_settings(), uv_settings()
    extra = _existing_locations(pip.get("extra-index-url", ""))
    translated = {
        "UV_EXTRA_INDEX_URL": " ".join(map(_as_url, extra)),
        # pip takes the best version from all indexes, where uv stops at the first with the name.
        "UV_INDEX_STRATEGY": "unsafe-best-match" if extra else "",
        "UV_FIND_LINKS": ",".join(_existing_locations(pip.get("find-links", ""))),
        "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
        "UV_HTTP_TIMEOUT": pip.get("timeout", pip.get("default-timeout", "")).partition(".")[0],
        # Retrying is retry_transient's job.
        "UV_HTTP_RETRIES": "0",
        "SSL_CLIENT_CERT": pip.get("client-cert", ""),
    }
    has_default = "index-url" in uv or any(index.get("default") for index in uv.get("index", ()))
    if pip.get("index-url") and not (has_default or os.environ.get("UV_INDEX_URL")):
        translated["UV_DEFAULT_INDEX"] = _as_url(pip["index-url"])
    proxies = {
        scheme: uv.get(f"{scheme}-proxy") or pip.get("proxy") for scheme in ("http", "https")
    }
    merged = _merge_with_environment(translated, pip.get("cert", ""), proxies)
    for name, value in merged.items():
        if re.fullmatch(r"UV_INDEX_\w+_PASSWORD", name):
            masking.add_secret(value)
        elif UV_VARIABLE.fullmatch(name) or name.upper().endswith("_PROXY"):
            masking.add_urls(value)
    return {n: v for n, v in merged.items() if UV_VARIABLE.fullmatch(n) or not n.startswith("UV_")}


def uv_settings() -> dict[str, Any]:
    """Return a uv.toml that names the sources of packages as the user's files together do."""
    system = [folder / "uv/uv.toml" for folder in (*_config_dirs(), Path("/etc"))]
    files = [_config_home() / "uv/uv.toml", *list(filter(Path.is_file, system))[:1]]
    if named := os.environ.get("UV_CONFIG_FILE"):
        files = [Path(named)]
    elif os.environ.get("UV_NO_CONFIG"):
        files = []
    merged: dict[str, Any] = {}
    for file in filter(Path.is_file, files):
        try:
            settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise UsageError(f"{file} cannot be read: {error}", "Fix that file.") from None
        for key, value in (*_table(settings, "pip").items(), *settings.items()):
            if key not in _UV_KEYS.split():
                continue
            if key in ("index", "index-url", "extra-index-url", "find-links"):
                value = _located(value, file.absolute().parent)
            if isinstance(value, list):
                merged[key] = [*merged.get(key, ()), *value]
            else:
                merged.setdefault(key, value)
    if pip_settings().get("no-index", "").lower() in ("1", "true", "yes", "on"):
        merged["no-index"] = True
    masking.add_urls(repr(merged))
    return merged


def _located(value: Any, folder: Path) -> Any:
    """Make URLs of the paths in a setting, which start at its file's folder."""
    if isinstance(value, list):
        return [_located(item, folder) for item in value]
    if isinstance(value, dict):
        return {**value, "url": _located(value.get("url", ""), folder)}
    return value if "://" in str(value) else (folder / Path(str(value)).expanduser()).as_uri()


def python_sources() -> tuple[list[str], list[str]]:
    """List the indexes that uv would ask, in its order, and its further pages and folders."""
    variables, settings = uv_variables(), uv_settings()
    # In a variable, an index may be NAME=URL.
    given = f"{variables.get('UV_INDEX', '')} {variables.get('UV_EXTRA_INDEX_URL', '')}".split()
    default = variables.get("UV_DEFAULT_INDEX") or variables.get("UV_INDEX_URL")
    indexes = [_parse_index(text) for text in given]
    indexes += [{**_parse_index(default), "default": True}] if default else []
    indexes += [index for index in settings.get("index", ()) if not index.get("explicit")]
    indexes += [{"url": url} for url in settings.get("extra-index-url", ())]
    indexes.append({"url": settings.get("index-url", "https://pypi.org/simple"), "default": True})
    asked = [index for index in indexes if not index.get("default")]
    asked.append(next(index for index in indexes if index.get("default")))
    if settings.get("no-index"):
        asked = []
    links = [*variables.get("UV_FIND_LINKS", "").split(","), *settings.get("find-links", ())]
    links += [_with_login(index) for index in asked if index.get("format") == "flat"]
    simple = [_with_login(index) for index in asked if index.get("format") != "flat"]
    return simple, list(filter(None, links))


def _parse_index(text: str) -> dict[str, Any]:
    named = re.match(r"([\w.-]+)=(.*)", text)
    return {"name": named[1], "url": _as_url(named[2])} if named else {"url": _as_url(text)}


def _with_login(index: dict[str, Any]) -> str:
    """Return an index's URL, with the login that uv has for it in variables or in its store."""
    url = str(index["url"])
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", index.get("name", "")).upper()
    login = [os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD")]
    with suppress(OSError, ValueError, KeyError):
        for stored in tomllib.loads(uv_credentials().read_text())["credential"]:
            if not any(login) and f"{url}/".startswith(stored["service"].rstrip("/") + "/"):
                login = [stored.get("username", ""), stored["password"]]
    if not any(login) or "@" in urlsplit(url).netloc:
        return url
    url = url.replace("://", f"://{':'.join(quote(part, safe='') for part in login)}@", 1)
    masking.add_urls(url)
    return url


def uv_credentials() -> Path:
    """Return the file in which `uv auth login` keeps logins."""
    usual = platformdirs.user_data_path("uv") / "credentials"
    return Path(os.environ.get("UV_CREDENTIALS_DIR") or usual, "credentials.toml")


def npm_settings(clone: Path | None = None) -> list[tuple[str, str]]:
    """List npm's settings for registries, the weakest first. Values may name ${VARIABLES}."""
    named = os.environ.get("NPM_CONFIG_USERCONFIG") or os.environ.get("npm_config_userconfig")  # noqa: SIM112
    files = [Path(named or Path.home() / ".npmrc"), pnpm_folder() / "auth.ini"]
    pairs = []
    for file in filter(Path.is_file, [*files, *([clone / ".npmrc"] if clone else [])]):
        text = file.read_text(encoding="utf-8-sig", errors="replace")
        pairs += re.findall(r"(?m)^[ \t]*([^\s=;#]+)[ \t]*=[ \t]*(.*\S)", text)
    for name, value in os.environ.items():
        if found := re.fullmatch(r"(?i)p?npm_config_(.+)", name):
            key = found[1]
            pairs.append((key if key[0] in "/@_" else key.lower().replace("_", "-"), value))
    pairs = [(key, value) for key, value in pairs if _NPM_KEY.fullmatch(key)]
    for key, value in pairs:
        masking.add_urls(value)
        if re.search(r"_auth|_password|^key", key) and "${" not in value:
            masking.add_secret(value.strip("\"'"))
    return pairs


def sources_key() -> str:
    """Digest where packages come from. New credentials do not change it."""
    registries = [pair for pair in npm_settings() if pair[0].endswith("registry")]
    return digest(re.sub(r"://[^/@\s]+@", "://", repr([python_sources(), registries])))


def pnpm_folder() -> Path:
    return Path(os.environ.get("PNPM_CONFIG_HOME") or _config_home() / "pnpm")


def conda_variables() -> dict[str, str]:
    """Return the variables for rattler: the caller's, plus conda's proxies and certificates."""
    condarc = _condarc()
    verify = str(os.environ.get("CONDA_SSL_VERIFY") or condarc.get("ssl_verify"))
    certificates = verify if Path(verify).expanduser().is_file() else pip_settings().get("cert")
    return _merge_with_environment({}, certificates or "", _table(condarc, "proxy_servers"))


def conda_channel() -> str:
    """Return the conda-forge channel: its name, or a mirror's URL."""
    if named := os.environ.get("BISECTOR_CONDA_CHANNEL"):
        return _as_url(named) if Path(named).expanduser().is_dir() else named.rstrip("/")
    if alias := os.environ.get("CONDA_CHANNEL_ALIAS"):
        return f"{alias.rstrip('/')}/{CHANNEL}"
    condarc = _condarc()
    mirrors = _list(_table(condarc, "mirrored_channels"), CHANNEL)
    for channel in (*mirrors, *_list(condarc, "channels")):
        url = str(channel).rstrip("/")
        if "://" in url and (channel in mirrors or url.endswith(f"/{CHANNEL}")):
            return url
    base = _table(condarc, "custom_channels").get(CHANNEL) or condarc.get("channel_alias")
    return f"{str(base).rstrip('/')}/{CHANNEL}" if base else CHANNEL


def _merge_with_environment(
    translated: dict[str, str], certificates: str, proxies: dict[str, Any]
) -> dict[str, str]:
    """Add certificates and proxies to `translated`. The caller's own variables take priority."""
    bundle = (
        certificates or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    )
    if bundle:
        path = Path(bundle).expanduser().absolute()
        translated["SSL_CERT_DIR" if path.is_dir() else "SSL_CERT_FILE"] = str(path)
    for scheme in ("http", "https"):
        if not os.environ.get(f"{scheme}_proxy"):
            translated[f"{scheme.upper()}_PROXY"] = str(proxies.get(scheme) or "")
    return {name: value for name, value in (*translated.items(), *os.environ.items()) if value}


def pip_settings() -> dict[str, str]:
    """Read the settings that `pip install` would use, from its files and its variables."""
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(_pip_files())
    except (configparser.Error, UnicodeDecodeError) as error:
        raise UsageError(f"pip's settings cannot be read: {error}", "Fix that file.") from None
    pairs = []
    for section in ("global", "install"):
        if section in parser:
            pairs += parser.items(section)
    for name, value in os.environ.items():
        if name.startswith("PIP_"):
            pairs.append((name.removeprefix("PIP_"), value))
    return {name.lower().replace("_", "-"): value for name, value in pairs if value}


def _pip_files() -> list[Path]:
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    files = [folder / "pip/pip.conf" for folder in _config_dirs()]
    files.append(Path("/etc/pip.conf"))
    if not (named and Path(named).exists()):
        files += [Path.home() / ".pip/pip.conf", _config_home() / "pip/pip.conf"]
    files.append(Path(sys.prefix, "pip.conf"))
    if named:
        files.append(Path(named))
    return files


def _condarc() -> dict[str, Any]:
    files = [
        Path("/etc/conda/.condarc"),
        Path("/etc/conda/condarc"),
        _config_home() / "conda/.condarc",
        _config_home() / "conda/condarc",
        Path.home() / ".conda/.condarc",
        Path.home() / ".condarc",
        Path.home() / ".mambarc",
        Path(os.environ.get("CONDARC", "")),
    ]
    merged: dict[str, Any] = {}
    for file in filter(Path.is_file, files):
        import yaml

        try:
            merged.update(yaml.safe_load(os.path.expandvars(file.read_text())) or {})
        except (yaml.YAMLError, OSError, TypeError, ValueError) as error:
            raise UsageError(f"{file} cannot be read: {error}", "Fix that file.") from None
    return merged


def _table(condarc: dict[str, Any], name: str) -> dict[str, Any]:
    value = condarc.get(name)
    return value if isinstance(value, dict) else {}


def _list(table: dict[str, Any], name: str) -> list[Any]:
    value = table.get(name)
    return value if isinstance(value, list) else []


def _config_home() -> Path:
    return platformdirs.user_config_path()


def _config_dirs() -> list[Path]:
    return [Path(name) for name in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]


def _existing_locations(locations: str) -> list[str]:
    """Drop the folders that do not exist: pip ignores them, but uv fails on them."""
    kept = []
    for location in locations.split():
        url = urlsplit(location)
        path = Path(unquote(url.path) if url.scheme == "file" else location).expanduser()
        if url.scheme not in ("", "file"):
            kept.append(location)
        elif path.exists():
            kept.append(str(path.absolute()))
    return kept


def _as_url(location: str) -> str:
    return location if "://" in location else Path(location).expanduser().absolute().as_uri()
