"""Faults of the network, against both installers."""

from dataclasses import dataclass

import pytest

from bisector.environment.installer import Finished, fault
from bisector.errors import DiskFullError, MachineError, TransientError
from tests.environment.servers import closed_port, make_certificates, serving


@dataclass
class Installer:
    kind: str
    variable: str
    listing: str
    package: str

    def publish(self, server):
        (server.add_wheel if self.kind == "pip" else server.add_conda)("app", "1.0")

    def installs(self, environments):
        prefix = environments.get(**{self.kind: ["app"]}).prefix
        return any(prefix.glob("bin/app")) or any(prefix.glob("lib/*/site-packages/app"))


@pytest.fixture(
    params=[
        Installer("pip", "PIP_INDEX_URL", "/app/", ".whl"),
        Installer("conda", "BISECTOR_CONDA_CHANNEL", "noarch/repodata.json", ".tar.bz2"),
    ],
    ids=lambda installer: installer.kind,
)
def installer(request):
    return request.param


@pytest.fixture
def server(installer, index, channel):
    chosen = index if installer.kind == "pip" else channel
    installer.publish(chosen)
    return chosen


@pytest.mark.parametrize(("stage", "status"), [("listing", 503), ("package", 429)])
def test_a_passing_fault_is_retried(environments, installer, server, pauses, stage, status):
    suffix = getattr(installer, stage)
    server.fault = lambda path: status if path.endswith(suffix) and not pauses else None
    assert installer.installs(environments)
    assert pauses == [1]


def test_an_outage_backs_off_and_names_the_setting(
    environments, installer, home, pauses, monkeypatch
):
    with closed_port() as url:
        monkeypatch.setenv(installer.variable, url)
        with pytest.raises(TransientError, match=installer.variable):
            installer.installs(environments)
    assert pauses == [1, 2, 4]


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_is_not_retried_and_shows_no_password(
    environments, installer, server, pauses, monkeypatch, status
):
    monkeypatch.setenv(installer.variable, server.url.replace("//", "//user:made-up-password@"))
    server.fault = lambda path: status
    with pytest.raises(MachineError, match="Check the credentials") as raised:
        installer.installs(environments)
    assert "made-up-password" not in str(raised.value)
    assert pauses == []


def test_pips_certificate_is_trusted_and_no_other(
    environments, installer, home, pauses, monkeypatch, tmp_path
):
    authority, certificate = make_certificates(tmp_path)
    with serving(tmp_path / "private", certificate) as server:
        installer.publish(server)
        monkeypatch.setenv(installer.variable, server.url)
        with pytest.raises(MachineError, match="SSL_CERT_FILE"):
            installer.installs(environments)
        assert pauses == []
        monkeypatch.setenv("PIP_CERT", str(authority))
        assert installer.installs(environments)


def test_a_full_disk_goes_before_the_download_that_it_broke():
    complaint = "error decoding response body\nNo space left on device (os error 28)"
    assert isinstance(fault("install", Finished(1, "", complaint), "pip.conf"), DiskFullError)
