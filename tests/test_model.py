"""The keys of targets, under which runs are stored."""

import pytest

from bisector.model import Held, Move, Target, Upstream

A, B, C = "a" * 40, "b" * 40, "c" * 40


@pytest.mark.parametrize(
    ("target", "key"),
    [
        (Target(A), A),
        (Target(A, patched=B), f"{A}~{B}"),
        (Target(A, (("dep", B), ("dep/deep", C))), f"{A}+dep@{B}+dep/deep@{C}"),
        (Target(A, (("c++/lib+", B), ("c++/lib+/+x", C))), f"{A}+c++/lib+@{B}+c++/lib+/+x@{C}"),
        (Target(A, (("@scope/a~b c", B),)), f"{A}+@scope/a~b c@{B}"),
        (Target(release=("app", "1.0+local")), "release app 1.0+local"),
    ],
    ids=["commit", "patch", "pins", "plus in a path", "other signs in a path", "release"],
)
def test_a_key_names_its_target_and_can_be_read_back(target, key):
    assert target.key == key
    assert Target.from_key(key) == target


def test_held_dependencies_count_in_the_key_only_when_in_use():
    commit = "a" * 40
    move = Move("node", "@acme/lib", "1.0.0", "2.0.0+b1")
    upstream = Upstream("node", "@acme/lib", "2.0.0+b1", "/clones/a+b", "c" * 40)
    held = Held(
        "2024-05-01T00:00:00+00:00",
        start=Target(B, held=Held("2024")),
        moves=(move,),
        upstream=upstream,
    )
    target = Target(commit, (("dep", "d" * 40),), held=held)
    assert Target.from_key(target.key) == target
    assert Target(commit).key == commit
    assert (
        Target(commit, held=Held(runtime="3.9")).key == commit + '+dependencies={"runtime": "3.9"}'
    )
