"""pnpm and Yarn install their own lock files. They come from the public registry."""

import json
import os
import subprocess

import pytest

from tests.support.registry import serving_registry
from tests.support.running import bisector

pytestmark = pytest.mark.network


@pytest.mark.parametrize(
    ("package", "lock"),
    [("pnpm@9", "pnpm-lock.yaml"), ("yarn@1", "yarn.lock"), ("@yarnpkg/cli-dist@4", "yarn.lock")],
)
def test_a_frozen_install_from_a_scoped_registry(tmp_path, node_app, monkeypatch, package, lock):
    manifest = json.dumps({"name": "app", "dependencies": {"@acme/lib": "^1.0.0"}})
    (folder := tmp_path / "locking").mkdir()
    (folder / "package.json").write_text(manifest)
    with serving_registry(tmp_path) as registry:
        url = f"{registry.url}/npm/"
        monkeypatch.setenv("npm_config_@acme:registry", url)
        (folder / ".npmrc").write_text(f"@acme:registry={url}\n")
        yarn = {"npmScopes": {"acme": {"npmRegistryServer": url}}, "enableTelemetry": False}
        yarn |= {"unsafeHttpWhitelist": ["127.0.0.1"], "enableImmutableInstalls": False}
        (folder / ".yarnrc.yml").write_text(json.dumps(yarn))
        registry.add_npm("@acme/lib", "1.0.0", "2020-01-01")
        words = ["npm", "exec", "--yes", f"--package={package}", "--", lock[:4], "install"]
        variables = {**os.environ, "HOME": str(tmp_path), "npm_config_update_notifier": "false"}
        variables["XDG_CACHE_HOME"] = str(tmp_path)  # As root, Yarn 1 keeps nothing in HOME.
        subprocess.run(words, cwd=folder, env=variables, check=True, capture_output=True)
        registry.add_npm("@acme/lib", "1.1.0", "2020-02-01")
        node_app.commit(files={"package.json": manifest, lock: (folder / lock).read_text()})

        words = ["shell", "--repo", node_app.done(), "--install", "main", "--", "node", "-p"]
        done = bisector(tmp_path, *words, "require('@acme/lib').version", status=0)

    assert done.stdout.splitlines()[-1] == "1.0.0"
