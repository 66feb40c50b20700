"""`gpuenv solve --format uv` for several machines: one project for a team."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from gpuenv import answers
from gpuenv.cli.flags import RequestFlags
from gpuenv.cli.render import exit_with_status, show, show_and_exit, show_issues
from gpuenv.cli.terminal import emit, say
from gpuenv.formats import uv_team
from gpuenv.index.load import load_index
from gpuenv.machine.cluster import describe
from gpuenv.machine.described import note_on_nodes_without_gpu
from gpuenv.machine.hostlist import summarize_node_names
from gpuenv.model.machine import Machine
from gpuenv.numbers import series
from gpuenv.reporting.environment_file import document_for, write_file
from gpuenv.reporting.reports import report_of
from gpuenv.rules.case import Case
from gpuenv.rules.code_needs import could_another_stack_help
from gpuenv.rules.verdict import Verdict, input_notes
from gpuenv.team import Part, has_stack, solve_team

Stacks = dict[str, list[Part]]  # for each dependency group, one part for each platform


def write_team_project(
    wanted: RequestFlags, machine: Machine, output: Path | None, *, force: bool, as_json: bool
) -> NoReturn:
    """Solve for every machine, write their project, and end with the worst of their statuses."""
    index = load_index()
    parts = solve_team(wanted.manifest(index, machine, "uv"), machine, index, wanted.project)
    for part in parts:
        if not has_stack(part):
            if not could_another_stack_help(part.solved.issues):
                show_and_exit(part.solved, as_json)
            verdict = answers.with_ways_out(part.asked, part.solved)
            show(verdict, as_json, headline=f"no versions work on {_name_of(part)}")
            exit_with_status(verdict)
    stacks = _in_groups(parts)
    documents = {
        group: [document_for(part.asked, part.solved, output) for part in members]
        for group, members in stacks.items()
    }
    text = uv_team.write(documents, with_cpu=bool(machine.without_gpu))
    if output:
        write_file(parts[0].asked, text, output, force=force)
    elif not as_json:
        emit(text)
    verdict = _together(parts, machine)
    if as_json:
        report = report_of(verdict).to_json() | {"team": _to_json(parts, stacks)}
        emit(json.dumps(report, indent=2) + "\n")
    else:
        _show(verdict, parts, stacks)
        if output:
            say(f"\nWrote {output}.")
    exit_with_status(verdict)


def _in_groups(parts: Sequence[Part]) -> Stacks:
    """Return the stacks by dependency group. Each platform's first part is in the default one.

    A further part gets a group named for its CUDA, which has the other platforms' first parts too.
    """
    first: dict[str, Part] = {}
    for part in parts:
        first.setdefault(part.asked.machine.conda_platform, part)
    stacks = {"gpu": list(first.values())}
    for part in parts:
        if any(part is default for default in first.values()):
            continue
        assert part.solved.recipe
        name = f"gpu-cu{part.solved.recipe.needs.cuda.replace('.', '')}"
        name += f"-{len(stacks)}" if name in stacks else ""
        stacks[name] = list((first | {part.asked.machine.conda_platform: part}).values())
    return stacks


def _group_of(part: Part, stacks: Stacks) -> str:
    """Return the name of the first dependency group that has a part."""
    return next(name for name, members in stacks.items() if any(part is one for one in members))


def _together(parts: Sequence[Part], machine: Machine) -> Verdict:
    """Return the first part's verdict, for the whole team and with every part's issues."""
    left_out = note_on_nodes_without_gpu(machine.without_gpu)
    machine = replace(machine, notes=tuple(note for note in machine.notes if note != left_out))
    first = parts[0].solved
    case = Case(first.case.manifest, machine, first.case.index)
    issues = [issue for part in parts for issue in part.solved.issues]
    return replace(first, case=case, issues=(*issues, *input_notes(case)))


def _name_of(part: Part) -> str:
    """Return the names of a part's machines, or else a description of its only one."""
    return summarize_node_names(part.names) if part.names else describe(part.asked.machine)


def _show(verdict: Verdict, parts: Sequence[Part], stacks: Stacks) -> None:
    """Print the status, each part's stack with the command that installs it, and the issues."""
    say(f"{verdict.status}: one project serves every machine")
    for part in parts:
        recipe, solution = part.solved.recipe, part.solved.solution
        assert recipe and solution
        words = [*map(str, solution.builds), f"CUDA {series(recipe.needs.cuda)}"]
        command = f"uv sync{uv_team.sync_option('gpu', _group_of(part, stacks))}"
        say(
            f"{_name_of(part)} ({recipe.platform}): {', '.join(words)}. Run `{command}`.", hanging=2
        )
    if names := verdict.case.machine.without_gpu:
        command = f"uv sync{uv_team.sync_option('gpu', uv_team.CPU)}"
        say(f"{summarize_node_names(names)} (no GPU): a CPU build. Run `{command}`.", hanging=2)
    recipes = [part.solved.recipe for part in parts if part.solved.recipe]
    say(f"All use Python {recipes[0].python}. Other platforms, such as a Mac, get a CPU build.")
    if any(recipe.variables or recipe.steps or recipe.system for recipe in recipes):
        say("The file's header says what uv leaves for you to install, set or run.")
    show_issues(verdict.issues)


def _to_json(parts: Sequence[Part], stacks: Stacks) -> list[dict[str, object]]:
    """Return each part's machines, platform, dependency group, status and stack."""
    rows: list[dict[str, object]] = []
    for part in parts:
        stack = report_of(part.solved).stack
        rows.append(
            {
                "nodes": part.names,
                "platform": part.asked.machine.conda_platform,
                "group": _group_of(part, stacks),
                "status": part.solved.status,
                "stack": stack.to_json() if stack else None,
            }
        )
    return rows
