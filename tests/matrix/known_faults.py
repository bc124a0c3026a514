"""The cells and seeds that the product gets wrong, as patterns. One that passes fails its test."""

KNOWN_FAULTS = [
    # A bug that was repaired is named, where the one that came back is asked for.
    "came_back-*-command",
    "came_back-*-cmake",
    "came_back-*-prebuilt",
    # A step that was undone is a finding.
    "came_back-number-none",
    "reverted-number-*",
    # The commit at which the build first fails is named, though with another error.
    "other_failures_up_to_the_bug-build-*",
    "untestable_stretch-build-*",
    # A step's backport is not traced.
    "backport-number-*",
    # A search by hand takes no executor but its own.
    "*-hand-*",
]
