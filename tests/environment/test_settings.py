import pytest

from bisector.environment.settings import conda_channel, conda_variables, uv_variables
from bisector.errors import UsageError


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
