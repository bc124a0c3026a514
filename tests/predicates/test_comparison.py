import random

import pytest

from bisector.predicates.comparison import Comparison, diff_runs
from bisector.predicates.noise import Transcript
from bisector.predicates.output import hide_commit


def runs(program, value, rng, times=5):
    return [Transcript(f"{program(value, rng)}\n[exit status 0]\n") for _ in range(times)]


def letters(rng):
    return "".join(rng.choices("abcdefXYZ_09", k=8))


def shuffled(lines, rng):
    return "\n".join(rng.sample(lines, len(lines)))


PROGRAMS = {
    "plain": lambda v, r: f"sum {v}",
    "bare numbers": lambda v, r: f"{r.randrange(100, 10**6)}\n{v}",
    "one line": lambda v, r: f"took {r.random() * 20:6.2f} ms at {r.getrandbits(40):#x}: {v}",
    "json": lambda v, r: f'{{"id": "{letters(r)}-{letters(r)}", "n": {v}, "t": {r.gauss(0, 1)}}}',
    "path": lambda v, r: f"wrote /tmp/tmp.{letters(r)}/part{v}.txt",
    "stamped": lambda v, r: "\n".join(
        f"[{r.random():.4f}] {name} {value}"
        for name, value in [("pid", r.getrandbits(20)), ("sum", v), ("rows", 7)]
    ),
    "shuffled": lambda v, r: shuffled([f"job {n}: {v if n == 3 else n}" for n in range(30)], r),
    "workers": lambda v, r: shuffled(
        [f"worker {r.randrange(4)} did {n}: {v if n == 3 else 0}" for n in range(12)], r
    ),
    "progress": lambda v, r: "waiting\n" * r.randrange(9) + f"sum {v}",
    "rare tick": lambda v, r: f"took {int(r.random() < 0.1)} s, sum {v}",
    "order": lambda v, r: f"{r.random()}\n" + ("a\nb" if v == 42 else "b\na"),
    "stamped order": lambda v, r: "\n".join(
        f"{r.random()} {n}" for n in ("ab" if v == 42 else "ba")
    ),
    "padding": lambda v, r: "a b" if v == 42 else "a  b",
    "repeat": lambda v, r: "row\n" * v + str(r.random()),
    "lost line": lambda v, r: f"took {r.random()}" + ("\npears" if v == 42 else ""),
    "wide": lambda v, r: " ".join([*(str(r.random()) for _ in range(50)), str(v)]),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_new_runs_are_judged_by_the_steady_difference_alone(name):
    program = PROGRAMS[name]
    for seed in range(10):
        rng = random.Random(seed)
        comparison = Comparison(runs(program, 42, rng), runs(program, 43, rng))
        assert comparison.is_steady
        assert not any(map(comparison.signs_in, runs(program, 42, rng, 10)))
        assert all(map(comparison.signs_in, runs(program, 43, rng, 10)))
        assert not Comparison(runs(program, 42, rng), runs(program, 42, rng)).is_steady


def test_a_clock_that_was_steady_while_learning_may_move_on():
    def at(clock, *lines):
        return [Transcript("".join(f"[{clock}] {line}\n" for line in lines) + "[exit status 0]")]

    before, after = "Fri 2026-12-25 23:59", "Sat 2026-12-26 00:00"
    for good, bad in [(["sum 42"], ["sum 43"]), (["item 1"], ["item 1", "item 2"])]:
        comparison = Comparison(at(before, *good), at(before, *bad))
        assert not comparison.signs_in(*at(after, *good))
        assert comparison.signs_in(*at(after, *bad))


def test_a_steady_date_or_duration_that_changes_is_the_bug():
    for old, new in [("expires 2020-01-01", "expires 2020-01-02"), ("wait 30s", "wait 31s")]:
        good, bad = (Transcript(f"{line}\n[exit status 0]") for line in (old, new))
        assert Comparison([good], [bad]).summarize(bad) == f"prints “{new}” instead of “{old}”"


@pytest.mark.parametrize("noise", ["seed {}", "seed 7\ntook {} ms"])
def test_noise_that_only_the_bad_end_has_counts_only_when_nothing_else_differs(noise):
    rng = random.Random(0)

    def quiet(value, _):
        return f"seed 7\nsum {value}"

    def noisy(value, rng):
        return f"{noise.format(rng.getrandbits(20))}\nsum {value}"

    both = Comparison(runs(quiet, 42, rng), runs(noisy, 43, rng))
    assert not any(map(both.signs_in, runs(noisy, 42, rng)))
    alone = Comparison(runs(quiet, 42, rng), runs(noisy, 42, rng))
    assert not alone.is_steady
    assert all(map(alone.signs_in, runs(noisy, 42, rng)))
    assert not any(map(alone.signs_in, runs(quiet, 42, rng)))


@pytest.mark.parametrize("name", sorted(PROGRAMS.keys() - {"progress"}))
def test_the_diff_of_new_runs_shows_the_change_and_no_noise(name):
    rng, program = random.Random(0), PROGRAMS[name]
    good, bad = runs(program, 42, rng, 6), runs(program, 43, rng, 6)
    text = diff_runs(Comparison(good[:5], bad[:5]), good[5], bad[5], ("good", "bad"))
    changed = [line[0] for line in text.splitlines()[2:] if line[0] in "-+"]
    assert sorted(changed) == {"repeat": ["+"], "lost line": ["-"]}.get(name, ["+", "-"])


def test_the_diff_shows_the_difference_in_a_long_line():
    good, bad = (Transcript(f"{'x ' * 5000}\x1b[{n}m\n[exit status 0]") for n in (31, 32))
    lines = diff_runs(Comparison([good], [bad]), good, bad, ("good", "bad")).splitlines()
    assert [line[:2] + line[-6:] for line in lines[3:5]] == ["-…\\e[31m", "+…\\e[32m"]


def test_only_the_commits_own_hash_is_hidden():
    commit = "0123abc" + "d" * 33
    text = f"{commit} 0123abc v1-5-g0123abcdd g0123abc 0123abe 0123abcee"
    hidden = "$BISECTOR_COMMIT $BISECTOR_COMMIT v1 g$BISECTOR_COMMIT 0123abe 0123abcee"
    assert hide_commit(text, commit) == hidden
