"""Judging a project's file as it stands."""

from gpuenv.checking.check import check_manifest
from gpuenv.model.issue import NOTE, Reason, issue
from gpuenv.model.manifest import Manifest
from gpuenv.projects.project import Project
from gpuenv.projects.remarks import about_extensions
from gpuenv.rules.verdict import Verdict


def check_project(project: Project, flags: Manifest) -> Verdict:
    """What would be installed from the file. Without a Python, the newest that has wheels."""
    return _check(project.as_tested(), flags).adding(project.notes)


def _check(project: Project, flags: Manifest) -> Verdict:
    if python := flags.python or project.only_python:
        return _under(python, project, flags)
    allowed = list(filter(project.allows, project.every_python(flags)))
    for python in allowed:
        if not project.manifest(flags, python).frameworks:
            continue
        verdict = _under(python, project, flags)
        if verdict.solution and all(python in build.pythons for build in verdict.solution.builds):
            return verdict.adding([issue("assumed", NOTE, Reason.ASSUMED_PYTHON, python=python)])
    return _under(allowed[0] if project.pythons and allowed else None, project, flags)


def _under(python: str | None, project: Project, flags: Manifest) -> Verdict:
    manifest = project.manifest(flags, python)
    if not manifest.frameworks:
        raise project.no_framework()
    verdict = check_manifest(manifest, project.machine, project.index)
    return verdict.adding(about_extensions(project.active(python), flags, project.index))
