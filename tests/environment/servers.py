"""A package index and a conda channel of the test's own, on the loopback interface."""

import hashlib
import io
import json
import socket
import ssl
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.support.wheels import write_wheel


class Server(ThreadingHTTPServer):
    """Serves `folder`. `fault` maps a request's path to an error status, or to None."""

    def __init__(self, folder, certificate=None):
        folder.mkdir(parents=True, exist_ok=True)
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=folder))
        self.folder = folder
        self.requests = []
        self.fault = lambda path: None
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def handle_error(self, request, client_address):
        """Clients that are stopped, or distrust the certificate, hang up."""

    def add_wheel(self, package, version, files=None, **options):
        return write_wheel(self.folder / package, package, version, files, **options)

    def add_conda(self, name, version, files=None, depends=()):
        """By default the package has one program, which prints its version."""
        files = files or {f"bin/{name}": f"#!/bin/sh\necho {name} {version}\n"}
        record = {"name": name, "version": version, "build": "0", "build_number": 0}
        record |= {"subdir": "noarch", "noarch": "generic", "depends": list(depends)}
        paths = [{"_path": path, "path_type": "hardlink"} for path in files]
        info = {
            "info/index.json": json.dumps(record),
            "info/paths.json": json.dumps({"paths_version": 1, "paths": paths}),
        }
        file = self.folder / "noarch" / f"{name}-{version}-0.tar.bz2"
        file.parent.mkdir(exist_ok=True)
        with tarfile.open(file, "w:bz2") as archive:
            for path, text in (info | files).items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(text.encode()), 0o755
                archive.addfile(member, io.BytesIO(text.encode()))
        content = file.read_bytes()
        record |= {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
        repodata = file.with_name("repodata.json")
        known = json.loads(repodata.read_text())["packages"] if repodata.exists() else {}
        repodata.write_text(json.dumps({"packages": known | {file.name: record}}))
        return file


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        self.server.requests.append(self.path)
        del self.headers["If-Modified-Since"]  # Its resolution of a second would hide changes.
        if status := self.server.fault(self.path):
            return self.send_error(status)
        return super().send_head()

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder, certificate=None):
    with Server(folder, certificate) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def closed_port():
    """The URL of a port that is ours, and that nothing listens on."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


def make_certificates(folder):
    """An authority's certificate, and a file with a server's key and certificate from it."""
    request = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    for options in (
        "-subj /CN=authority -keyout authority.key -out authority.pem",
        "-subj /CN=server -keyout server.key -out server.pem -CA authority.pem "
        "-CAkey authority.key -addext subjectAltName=IP:127.0.0.1 "
        "-addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{request} {options}".split(), cwd=folder, check=True, capture_output=True)
    server = folder / "server.pem"
    server.write_text(server.read_text() + (folder / "server.key").read_text())
    return folder / "authority.pem", server
