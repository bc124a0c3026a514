from bisector.environment import pip
from bisector.environment.provider import running_python
from bisector.store.cache import Cache
from tests.support.wheels import write_wheel


def test_the_users_uv_settings_do_not_change_the_pins(tmp_path, monkeypatch):
    write_wheel(tmp_path / "wheels", "app", "1.0", requires=["dep; os_name == 'posix'"])
    write_wheel(tmp_path / "wheels", "dep", "2.0")
    switches = "generate-hashes emit-index-url emit-find-links emit-marker-expression universal"
    switches += " emit-index-annotation emit-build-options no-strip-markers no-deps"
    settings = [f"{name} = true" for name in switches.split()]
    settings += ['no-emit-package = ["dep"]', 'python-platform = "windows"']
    settings += [f'output-file = "{tmp_path}/theirs.txt"', 'only-binary = [":all:"]']
    settings += ["no-index = true", f'find-links = ["{tmp_path}/wheels"]']
    (tmp_path / "uv.toml").write_text("\n".join(["[pip]", *settings]))
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    pins = pip.resolve(Cache(tmp_path / "cache"), running_python(), ["app"])
    assert pins == ["app==1.0", "dep==2.0"]
    assert not (tmp_path / "theirs.txt").exists()
