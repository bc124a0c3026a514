"""What counts as a secret, and that none reaches a write-up or changes a verdict."""

import base64
import json

import pytest

from bisector import masking
from bisector.errors import MachineError
from bisector.masking import mask, mask_command, mask_distinctly, mask_message
from bisector.recipe.loading import recipe_from
from bisector.store.cache import Cache
from bisector.store.database import Database
from tests.support.history import History, git
from tests.support.running import bisector

TOKEN = "fake-0f1e2d3c4b5a69788796"


@pytest.mark.parametrize(
    ("name", "text", "secret"),
    [
        (".env", "ANYTHING=swordfish\n", "swordfish"),
        (".env", '\ufeff# note\r\nexport A="two words" # why\r\nB=1\r\n', "two words"),
        (".env", "A = swordfish\n", "swordfish"),
        (".env", "DB=postgres://app:p%40ssw@db/app\n", "p@ssw"),
        (".env", f"HEADER='Bearer {TOKEN}'\n", TOKEN),
        (
            "local.json",
            '{"debug": "verbose", "db": {"password": "correct horse"}}',
            "correct horse",
        ),
        ("local.yml", f"level: verbose\nservice:\n  id: {TOKEN}\n", TOKEN),
        ("settings.py", 'import os\n\nif os.name:\n    SECRET = "swordfish"\n', "swordfish"),
        ("settings.xml", "<server><password>swordfish</password></server>", "swordfish"),
        (".netrc", "machine example.org login me password swordfish\n", "swordfish"),
        ("password.txt", "swordfish\n", "swordfish"),
        (
            "id",
            "-----BEGIN KEY-----\nMIIEvQ1BADAN8gkq+hki/G9w0B==\n",
            "MIIEvQ1BADAN8gkq+hki/G9w0B==",
        ),
    ],
)
def test_a_given_file_s_secrets_are_masked(tmp_path, name, text, secret):
    (tmp_path / name).write_text(text)
    masking.add_file(tmp_path / name)
    masked = mask(f"verbose 1: cannot use {secret}.")
    assert secret not in masked
    assert masked.startswith("verbose 1: cannot use ")


@pytest.mark.parametrize(
    ("url", "secret"),
    [
        ("https://deploy-user@example.org/app.git", "deploy-user"),
        ("https://me:sword/fish@example.org/app.git", "sword/fish"),
        ("redis://:sesame@example.org:6379", "sesame"),
        ("https://example.org/{commit}.tar?v=1&sig=swordfish", "swordfish"),
        (f"https://example.org/{TOKEN}/{{commit}}.tar", TOKEN),
        ("https://example.org/t/swordfish/channel", "swordfish"),
        ("http://example.org/cache|bearer-token=swordfish", "swordfish"),
    ],
)
def test_each_part_of_a_url_is_masked(url, secret):
    shown = mask_command(["bisector", "run", "--prebuilt", url])[-1]
    assert secret not in shown + mask(f"refused {secret}") + str(MachineError(f"No {url} there"))
    assert "example.org" in shown


@pytest.mark.parametrize(
    ("url", "name"),
    [("https://example.org/app.git?key=a/sesame", "app"), (f"https://example.org/{TOKEN}", "")],
)
def test_no_folder_is_named_after_a_secret(url, name):
    assert masking.repository_name(url) == name


@pytest.mark.parametrize(
    "build",
    [
        {"run_env": {"INDEX": "URL"}},
        {"eras": [{"name": "old", "env": {"INDEX": "URL"}}]},
        {"eras": [{"name": "old", "environment": {"pip": "lib @ URL"}}]},
        {"replacements": [{"files": "*", "old": "gone", "new": "URL"}]},
    ],
)
def test_a_url_is_masked_wherever_a_recipe_gives_it(build):
    url = "https://me:sesame99@example.org/simple"
    source = {"repo": "https://example.org/app", "bad": "v1"}
    build = json.loads(json.dumps(build).replace("URL", url))
    recipe_from({"source": source, "repro": {"command": "true"}, "build": build})
    assert "sesame99" not in mask(f"cannot reach {url}")


def test_an_ordinary_url_and_command_stay():
    masking.add_variable("NODE_ENV", "production")
    url = "https://example.org/web3labs/html5lib-python/x86_64/CamelCaseName-v1.2.0.git"
    words = [
        "--repo",
        url,
        "--bad",
        "production",
        "--env",
        "A=1",
        "--env=B=2",
        "--",
        "--env",
        "C=3",
    ]
    assert mask_command(words) == [*words[:5], "A", "--env=B", *words[7:]]
    assert mask_message("Ready for production") == "Ready for production"
    assert mask("reproduction in production") == "reproduction in $NODE_ENV"


def test_a_secret_is_masked_when_it_is_encoded_or_cut():
    masking.add_variable("A", 'p@ss "word"')
    masking.add_variable("B", TOKEN)
    masking.add_urls("https://me:sesame@example.org")
    basic = base64.b64encode(b"me:sesame").decode()
    assert mask(f'p%40ss+%22word%22 "p@ss \\"word\\"" Basic {basic}') == '$A "$A" Basic ***'
    assert mask(f"assert '{TOKEN[:12]}...{TOKEN[-9:]}' == 1") == "assert '$B...$B' == 1"


def test_outputs_that_differ_still_differ():
    masking.add_variable("A", "p@ssword")
    masking.add_variable("A", "another")
    outputs = ["p@ssword", "p%40ssword", "another", "$A", "\\$A", "$A~2"]
    masked = list(map(mask_distinctly, outputs))
    assert len(set(masked)) == len(outputs)
    assert list(map(mask, masked)) == masked


@pytest.mark.parametrize(
    ("good", "bad", "options"),
    [
        ("true", 'echo "refused $ID and $PIN"; exit 1', []),
        ("true", 'echo "refused $ID and $PIN"', ["--signature", f"refused {TOKEN}"]),
        ("echo $ID $PIN", "echo '$ID' $PIN", ["--compare-output"]),
        ("echo took 100 $ID", "echo took $PIN $ID", ["--measure-output", r"took (\d+)"]),
    ],
    ids=["status", "signature", "output", "number"],
)
def test_a_search_keeps_no_secret_and_names_the_commit(tmp_path, good, bad, options):
    history = History(tmp_path / "app")
    commits = [
        history.commit(files={".gitignore": ".env", "n": str(n), "app.sh": f". ./.env; {script}"})
        for n, script in enumerate([good, good, bad, bad])
    ]
    git(history.done(), "checkout", "-qf", "main")
    (history.folder / ".env").write_text(f"ID={TOKEN}\n")
    ends = ["--repo", history.folder, "--good", "main~3", "--bad", "main", "--no-revert"]
    folders = ["--cache", tmp_path / "cache", "--out", tmp_path / "out"]
    options = [*options, "--env", "PIN=482913", *([] if "(" in "".join(options) else ["--steady"])]

    done = bisector(tmp_path, "run", *ends, *folders, *options, "--json", "--", "sh", "app.sh")

    assert json.loads(done.stdout)["findings"][0]["commit"] == commits[2]
    texts = [file.read_text() for file in (tmp_path / "out").rglob("*") if file.is_file()]
    with Database(Cache(tmp_path / "cache")) as database:
        texts += [database.log(id) for (id,) in database._query("SELECT id FROM observations")]
    texts += [done.stdout, done.stderr]
    assert not [text for text in texts if TOKEN[5:14] in text or "and 482913" in text]
