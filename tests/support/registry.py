"""A Python index and an npm registry with dates, on the loopback interface."""

import base64
import hashlib
import io
import json
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tests.support.wheels import write_wheel

# Builds a wheel of the checkout's modules, and needs nothing from an index.
BACKEND = """
import glob, re, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    text = open("pyproject.toml").read()
    name, version = (re.search(key + ' = "(.*)"', text)[1] for key in ("name", "version"))
    info, wheel = f"{name}-{version}.dist-info", f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(f"{folder}/{wheel}", "w") as archive:
        for module in glob.glob(f"{name}.py"):
            archive.write(module)
        for file, text in {
            "METADATA": f"Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\n",
            "WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
            "entry_points.txt": f"[console_scripts]\\n{name}-cli = {name}:main\\n",
        }.items():
            archive.writestr(f"{info}/{file}", text)
        archive.writestr(f"{info}/RECORD", "")
    return wheel
"""


def pyproject(name, version="1.0", more=""):
    """The files of a project that can be built."""
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    project = f'[project]\nname = "{name}"\nversion = "{version}"\n'
    return {"backend.py": BACKEND, "pyproject.toml": f"{system}{project}{more}\n"}


class Registry(ThreadingHTTPServer):
    """The index is at /simple, and the registry at /npm. With a `token`, npm must send it."""

    request_queue_size = 256

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.token = None
        self.pages = {}
        self.files = {}

    def handle_error(self, request, client_address):
        """Clients hang up when they have what they need."""

    def add_wheel(self, name, version, day, code="", *, yanked=False, **options):
        """`day` is such as "2020-01-31", or None for no date."""
        module = {f"{name.replace('-', '_')}.py": f"VERSION = {version!r}\n{code}\n"}
        wheel = write_wheel(self.folder, name, version, module, **options)
        content = self.files[f"/files/{wheel.name}"] = wheel.read_bytes()
        page = {"meta": {"api-version": "1.1"}, "name": name, "files": []}
        self.pages.setdefault(f"/simple/{name}/", page)["files"].append(
            {
                "filename": wheel.name,
                "url": f"/files/{wheel.name}",
                "hashes": {"sha256": hashlib.sha256(content).hexdigest()},
                "yanked": yanked,
                **({"upload-time": f"{day}T12:00:00Z"} if day else {}),
            }
        )

    def add_npm(self, name, version, day, code="", **fields):
        manifest = {"name": name, "version": version, **fields}
        files = {"package.json": json.dumps(manifest)}
        files["index.js"] = f"exports.version = '{version}';\n{code}\n"
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))
        path = f"/npm/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        self.files[path] = content = packed.getvalue()
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode()
        page = self.pages.setdefault(f"/npm/{name}", {"name": name, "versions": {}})
        dist = {"tarball": self.url + path, "integrity": integrity}
        page["versions"][version] = manifest | {"dist": dist}
        page["dist-tags"] = {"latest": version}
        if day:
            page.setdefault("time", {})[version] = f"{day}T12:00:00.000Z"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        server, path = self.server, unquote(self.path)
        page = server.pages.get(path)
        content = json.dumps(page).encode() if page else server.files.get(path, b"")
        is_refused = server.token and self.headers["Authorization"] != f"Bearer {server.token}"
        self.send_response(401 if is_refused else 200 if content else 404)
        kind = "vnd.pypi.simple.v1+json" if path.startswith("/simple") else "json"
        self.send_header("Content-Type", f"application/{kind if page else 'octet-stream'}")
        self.send_header("Content-Length", "0" if is_refused else str(len(content)))
        self.end_headers()
        return b"" if is_refused else content

    def log_message(self, *_):
        pass


@contextmanager
def serving_registry(folder):
    with Registry(folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
