"""Give a failed build its cause and cure, if it failed for something that the machine lacks."""

from dataclasses import replace

from bisector.builders.base import BuildRequest
from bisector.diagnosis.causes import BuildSetup, cause_of_build
from bisector.model import Run


def name_setup_failure(failure: Run, request: BuildRequest) -> Run:
    settings, checked_out = request.recipe.build, request.checked_out
    assert settings
    if settings.command:
        cure = "" if settings.network else "Add --build-network, or `network = true` under [build]."
    else:
        cure = "" if settings.downloads else "Set `downloads = true` under a recipe's [build]."
    mirrors = [objects.parent for objects in checked_out.borrowed]
    setup = BuildSetup(request.workspace, mirrors, checked_out.left_out, cure)
    cause = cause_of_build(failure.output, failure.status, setup)
    return replace(failure, detail=cause.what, setup_hint=cause.cure) if cause else failure
