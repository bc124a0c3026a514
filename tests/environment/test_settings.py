import pytest

from bisector.environment.access import index_access
from bisector.environment.index import list_versions
from bisector.environment.settings import conda_channel, conda_variables, uv_variables
from bisector.errors import MachineError, UsageError
from bisector.masking import mask
from tests.environment.servers import closed_port, make_certificates, serving
from tests.support.wheels import write_wheel


@pytest.fixture
def pip_conf(home, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", str(home / "pip.conf"))
    return home / "pip.conf"


def test_pips_file_names_the_index(environments, index, pip_conf, monkeypatch):
    monkeypatch.delenv("PIP_INDEX_URL")
    pip_conf.write_text(f"[global]\nindex-url = {index.url}/old\n[install]\nindex-url={index.url}")
    index.add_wheel("app", "1.0")
    environments.get(pip=["app"])
    assert index.requests[0] == "/app/"


@pytest.mark.parametrize("name", ["UV_DEFAULT_INDEX", "UV_INDEX_URL"])
def test_uvs_own_index_goes_before_pips(environments, index, monkeypatch, name):
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/pips")
    monkeypatch.setenv(name, index.url)
    index.add_wheel("app", "1.0")
    environments.get(pip=["app"])
    assert index.requests[0] == "/app/"


def test_uvs_own_file_goes_before_pips_index(environments, index, home, monkeypatch):
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/pips")
    (home / ".config/uv").mkdir(parents=True)
    (home / ".config/uv/uv.toml").write_text(f'[[index]]\nurl = "{index.url}"\ndefault = true\n')
    index.add_wheel("app", "1.0")
    environments.get(pip=["app"])
    assert index.requests[0] == "/app/"


def test_without_an_index_only_folders_are_used(environments, index, monkeypatch, tmp_path):
    wheel = index.add_wheel("app", "1.0")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", f"{tmp_path / 'absent'} {wheel.parent}")
    assert any(environments.get(pip=["app"]).prefix.glob("lib/*/site-packages/app"))
    assert index.requests == []


def test_pips_proxy_yields_to_the_callers(pip_conf, monkeypatch):
    pip_conf.write_text("[global]\nproxy = http://pips.invalid\n")
    monkeypatch.setenv("https_proxy", "http://callers.invalid")
    variables = uv_variables()
    assert variables["HTTP_PROXY"] == "http://pips.invalid"
    assert "HTTPS_PROXY" not in variables


@pytest.mark.parametrize(
    ("condarc", "expected"),
    [
        ("", "conda-forge"),
        ("channels: [defaults, conda-forge]", "conda-forge"),
        ("channels: ['https://a.invalid/main']", "conda-forge"),
        ("channels: ['https://a.invalid/conda-forge/']", "https://a.invalid/conda-forge"),
        ("channel_alias: https://a.invalid/", "https://a.invalid/conda-forge"),
        ("custom_channels: {conda-forge: 'https://a.invalid'}", "https://a.invalid/conda-forge"),
        ("mirrored_channels: {conda-forge: ['https://a.invalid/cf']}", "https://a.invalid/cf"),
        ("channels: 3\nmirrored_channels: {conda-forge: 3}", "conda-forge"),
    ],
)
def test_condarc_says_where_conda_forge_is(home, condarc, expected):
    (home / ".condarc").write_text(condarc)
    assert conda_channel() == expected


def test_condarc_gives_certificates_and_proxies(home):
    (home / "ours.pem").touch()
    (home / ".condarc").write_text(
        "ssl_verify: ~/ours.pem\nproxy_servers: {https: 'http://proxy.invalid'}"
    )
    variables = conda_variables()
    assert variables["SSL_CERT_FILE"] == str(home / "ours.pem")
    assert variables["HTTPS_PROXY"] == "http://proxy.invalid"


def test_a_channel_may_be_a_folder(environments, channel, monkeypatch):
    channel.add_conda("tool", "1.0")
    monkeypatch.setenv("BISECTOR_CONDA_CHANNEL", str(channel.folder))
    assert (environments.get(["tool"]).prefix / "bin/tool").exists()
    assert channel.requests == []


def test_unreadable_settings_are_named(home, pip_conf):
    pip_conf.write_text("index-url = no section")
    with pytest.raises(UsageError, match=r"pip\.conf"):
        uv_variables()
    (home / ".condarc").write_text("channels: [")
    with pytest.raises(UsageError, match=r"\.condarc"):
        conda_channel()


def test_every_index_of_uvs_file_is_listed_in_uvs_order(index, home, monkeypatch):
    monkeypatch.delenv("UV_NO_CONFIG")
    index.add_wheel("app", "9.0")
    index.add_wheel("public", "1.0")
    write_wheel(home / "private/app", "app", "1.0")
    write_wheel(home / "flat", "other", "2.0")
    (home / ".config/uv").mkdir(parents=True)
    (home / ".config/uv/uv.toml").write_text(
        '[[index]]\nurl = "../../private"\n[[index]]\nurl = "../../flat"\nformat = "flat"\n'
    )
    assert [list_versions(name) for name in ("app", "other", "public")] == [
        ["1.0"],
        ["2.0"],
        ["1.0"],
    ]


def test_listing_takes_pips_certificate_and_trusted_hosts(pip_conf, tmp_path):
    authority, certificate = make_certificates(tmp_path)
    with serving(tmp_path / "private", certificate) as server:
        server.add_wheel("app", "1.0")
        for setting in (f"cert = {authority}", "trusted-host = 127.0.0.1"):
            pip_conf.write_text(f"[global]\nindex-url = {server.url}\n{setting}\n")
            assert list_versions("app") == ["1.0"]
        pip_conf.write_text(f"[global]\nindex-url = {server.url}\n")
        with pytest.raises(MachineError, match="TLS"):
            list_versions("app")


def test_listing_goes_through_pips_proxy(pip_conf, tmp_path):
    with serving(tmp_path / "proxy") as proxy, closed_port() as url:
        pip_conf.write_text(f"[global]\nindex-url = {url}\nproxy = {proxy.url}\n")
        with pytest.raises(UsageError, match="no release"):
            list_versions("app")
    assert proxy.requests == [f"{url}/app/"]


def test_a_build_gets_only_the_logins_of_the_users_indexes(home, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://index.invalid/simple")
    monkeypatch.setenv("ACME_TOKEN", "made-up-token")
    monkeypatch.setenv("npm_config_@other:registry", "https://other.invalid/")
    (home / ".netrc").write_text(
        "machine index.invalid login ann password for-the-index\n"
        "machine forge.invalid login ann password for-the-forge\n"
    )
    (home / ".npmrc").write_text(
        "\ufeff@acme:registry=https://acme.invalid/\r\n//acme.invalid/:_authToken=${ACME_TOKEN}\r\n"
        "//public.invalid/:_authToken=can-publish\r\nomit=dev\r\n"
    )
    with index_access() as access:
        given = "".join(file.read_text() for file in access.home.values())
    for wanted in ("for-the-index", "@acme:registry=", "@other:registry=", "npmScopes"):
        assert wanted in given
    for unwanted in ("for-the-forge", "can-publish", "omit"):
        assert unwanted not in given
    assert access.variables["ACME_TOKEN"] == "made-up-token"
    assert mask("made-up-token for-the-index") == "$ACME_TOKEN ***"
    assert not any(file.exists() for file in access.home.values())
