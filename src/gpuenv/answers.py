"""The verdicts of `solve`, `check` and `detect`, with their ways out. None needs a network.

What only some requests need is imported where it is used, to keep a plain `solve` quick.
"""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from gpuenv.errors import InputError
from gpuenv.index.load import Index
from gpuenv.model.inventory import Inventory
from gpuenv.model.issue import Reason
from gpuenv.model.machine import Machine
from gpuenv.model.manifest import Manifest
from gpuenv.rules.case import Case
from gpuenv.rules.driver import check_driver, check_driver_age
from gpuenv.rules.observations import observed
from gpuenv.rules.verdict import Verdict, WayOut, conclude
from gpuenv.solver import solve as solver

if TYPE_CHECKING:
    from gpuenv.projects.project import Project


@dataclass(frozen=True)
class Question:
    """A request: the flags, the machine, and the project that --from names."""

    flags: Manifest  # what is asked apart from a project's file
    machine: Machine
    index: Index
    project: "Project | None" = None


def question(flags: Manifest, machine: Machine, index: Index, path: Path | None) -> Question:
    """Return the Question for these flags, reading the project at `path` (--from) if given."""
    if flags.format == "dockerfile":
        from gpuenv.formats.dockerfile import inside_image

        machine = inside_image(machine)
    if flags.with_repository and not (path and os.path.isdir(path)):  # noqa: PTH112 (odd paths)
        raise InputError("--with . installs a repository's own package: give its folder to --from")
    if flags.entry_points:
        from gpuenv.repository.entry_points import in_repository

        flags = replace(flags, entry_points=in_repository(flags.entry_points, path))
    project = read_project(path, index, machine, flags) if path else None
    return Question(flags, machine, index, project)


def read_project(
    path: Path, index: Index, machine: Machine, flags: Manifest | None = None
) -> "Project":
    """Read a dependency file, a script or notebook, or a repository's folder, as a Project.

    Of the `flags`, --entry, --without and --as-of change what is read.
    """
    from gpuenv.projects.project import read_dependency_file, reading_for

    flags = flags or Manifest()
    is_code = path.suffix in (".py", ".ipynb") and path.name != "setup.py"
    if os.path.isdir(path) or (is_code and os.path.isfile(path)):  # noqa: PTH112, PTH113 (odd paths)
        from gpuenv.repository.read import read_repository

        project = read_repository(path, reading_for(index, machine), index, machine, flags)
    else:
        project = read_dependency_file(path, index, machine)
    return project.without(flags.without)


def solve(asked: Question, *, only_wheels: bool = False) -> Verdict:
    """Return the verdict on the best stack for a request, without ways out.

    With `only_wheels`, a project does not keep conda's own build of its framework.
    """
    if not asked.project:
        return solver.solve(asked.flags, asked.machine, asked.index)
    from gpuenv.projects.remarks import about_remote_includes
    from gpuenv.projects.solving import solve_project
    from gpuenv.projects.variables import about_variables

    solved = solve_project(asked.project, asked.flags, only_wheels=only_wheels)
    solved = solved.adding(about_remote_includes(asked.project, Reason.INCLUDE_UNREAD))
    return solved.adding(about_variables(asked.project, asked.flags.format))


def with_ways_out(asked: Question, solved: Verdict, *, improve: bool = False) -> Verdict:
    """Add the ways out to a solve that does not work; with `improve`, to a risky one too."""
    status = solved.status
    if status == "ok" or (status == "risky" and not improve):
        return solved
    from gpuenv.solver.attempts import Change
    from gpuenv.solver.ways_out import NewEnvironment, new_environments

    manifest, flags = solved.case.manifest, asked.flags
    if asked.project:
        from gpuenv.projects.alternatives import project_ways_out
        from gpuenv.projects.solving import without_repairable_packages
        from gpuenv.rules.code_needs import could_another_stack_help

        of_project = tuple(project_ways_out(asked.project, flags, solved))
        if not could_another_stack_help(solved.issues):  # the issues say what does
            return replace(solved, ways_out=of_project)
        ways = [way for way in of_project if isinstance(way, NewEnvironment)]
        manifest, flags = (
            without_repairable_packages(manifest, asked.index),
            replace(flags, file=manifest.file),
        )
    else:
        present = solved.solution or solved.nearest_miss
        ways = new_environments(solved.case, present, only_ok=status == "risky")
    if status == "fails" and len(asked.machine.groups) > 1:
        from gpuenv.solver.cluster import split_cluster

        # Advice to buy other GPUs is of no use to a cluster, which can be split instead.
        ways = [way for way in ways if way.costliest not in (Change.ONE_GPU, Change.GPU)]
        return split_cluster(replace(solved, ways_out=tuple(ways)), manifest, flags)
    if status == "fails" and not ways:
        return solved.adding([observed(Reason.NO_WAY_OUT)])
    return replace(solved, ways_out=tuple(ways))


def check(flags: Manifest, machine: Machine, index: Index, path: Path | None) -> Verdict:
    """Judge the stack that flags describe, or that the file or lock at `path` would install."""
    if path and os.path.isfile(path):  # noqa: PTH113 (pathlib raises on odd paths)
        from gpuenv.formats.lock_mark import is_ours

        if is_ours(path):
            from gpuenv.checking.locked import check_lock
            from gpuenv.formats import lock_files

            return check_lock(lock_files.read(path), machine, index, flags)
    asked = question(flags, machine, index, path)
    if asked.project:
        return _check_project(asked, asked.project)
    from gpuenv.checking.check import check_manifest

    solver.require_framework(flags)
    verdict = check_manifest(flags, asked.machine, index)
    if verdict.status != "fails":
        return verdict
    from gpuenv.solver.ways_out import new_environments

    case = Case(flags, asked.machine, index, Inventory())
    return replace(verdict, ways_out=tuple(new_environments(case, verdict.solution)))


def detect(machine: Machine, index: Index) -> Verdict:
    """Return the verdict on the machine alone: whether its driver works and suits its GPUs."""
    issues = [*check_driver(machine, index), *check_driver_age(machine, index)]
    return conclude(Case(Manifest(), machine, index), issues)


def _check_project(asked: Question, project: "Project") -> Verdict:
    """Judge a project as it stands. If it fails, the first way out is to have `solve` repair it."""
    from gpuenv.projects.alternatives import project_ways_out
    from gpuenv.projects.checking import check_project
    from gpuenv.projects.remarks import about_commands
    from gpuenv.solver.ways_out import RepairedFile

    verdict = check_project(project, asked.flags)
    if verdict.status != "fails":
        return verdict
    solved = solve(asked)
    ways: list[WayOut] = []
    if solved.works:
        ways.append(RepairedFile(replace(asked.flags, file=solved.case.manifest.file), solved))
    if solved.status != "ok":
        ways += project_ways_out(project, asked.flags, solved)
    return replace(verdict.adding([about_commands(project)]), ways_out=tuple(ways))
