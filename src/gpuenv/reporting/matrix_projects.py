"""The grid of locks and projects against machines: what a new driver or GPU would break."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gpuenv import answers
from gpuenv.checking.locked import check_lock
from gpuenv.formats import lock_files
from gpuenv.formats.lock_mark import is_ours
from gpuenv.index.load import Index
from gpuenv.model.machine import Machine
from gpuenv.model.manifest import Manifest
from gpuenv.model.report import Report
from gpuenv.projects.checking import check_project
from gpuenv.reporting.reports import report_of
from gpuenv.rules.code_needs import is_refused_for_itself

Judge = Callable[[Machine], Report]


def judge_of(path: Path, flags: Manifest, index: Index, *, on_any_platform: bool) -> Judge:
    """Return a function that judges a lock or a project on a machine, as `check` does.

    With `on_any_platform`, a lock is judged on the platform that it was made for.
    """
    if os.path.isfile(path) and is_ours(path):  # noqa: PTH113 (pathlib raises on odd paths)
        lock = lock_files.read(path)
        target = lock.about.target

        def judge_lock(machine: Machine) -> Report:
            """Return the report on the lock."""
            if on_any_platform and machine.conda_platform != target.conda_platform:
                machine = replace(machine, os=target.os, arch=target.arch)
            return report_of(check_lock(lock, machine, index, flags))

        return judge_lock
    questions: dict[str, answers.Question] = {}  # a project is read once for each platform

    def judge_project(machine: Machine) -> Report:
        """Return the report on the project as it stands."""
        if machine.conda_platform not in questions:
            questions[machine.conda_platform] = _question(flags, machine, index, path)
        asked = questions[machine.conda_platform]
        assert asked.project
        return report_of(check_project(replace(asked.project, machine=machine), asked.flags))

    return judge_project


def _question(flags: Manifest, machine: Machine, index: Index, path: Path) -> answers.Question:
    """Read a project for the grid, where its need to be installed must not hide the GPUs' part."""
    asked = answers.question(flags, machine, index, path)
    if asked.project and is_refused_for_itself(asked.project.notes):
        return answers.question(replace(flags, without=(".",)), machine, index, path)
    return asked
