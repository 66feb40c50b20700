"""Print a verdict as text or as JSON, and end the command with its exit code."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NoReturn

import typer

from gpuenv.cli.terminal import emit, say
from gpuenv.cli.verbose import is_verbose
from gpuenv.formats.header import assignments, needs
from gpuenv.model.issue import NOTE, Issue, Reason, by_severity
from gpuenv.model.machine import Machine
from gpuenv.model.recipe import Pin, Recipe
from gpuenv.model.report import Alternative, Report
from gpuenv.model.stack import Stack
from gpuenv.reporting.brief import brief_notes, summary_lines, with_one_quote
from gpuenv.reporting.exit_codes import exit_code
from gpuenv.reporting.reports import report_of
from gpuenv.reporting.wording import findings
from gpuenv.rules.code_needs import LEFT_OUT, NOT_INSTALLED, UNMET_IMPORT
from gpuenv.rules.driver import NO_CUDA
from gpuenv.rules.verdict import Verdict
from gpuenv.text import command_line, listed

_LONG_VERSION = 20  # a longer one does not widen its column
_VERDICTS = {
    "ok": "nothing stands in the way",
    "risky": "it starts, but see the warnings",
    "fails": "this cannot work",
    "unknown": "gpuenv cannot tell",
}
_KERNELS = {"native": "has code for the GPU", "jit": "is compiled for the GPU at first use"}
_EVIDENCE = {
    "measured": "measured",
    "inherited": "measured on a similar release",
    "documented": "from its documentation, not measured",
}
_PROVIDERS = {
    "bundled": "comes with the framework",
    "pip": "from NVIDIA's wheels",
    "conda": "from conda",
    "system": "from the system",
}


def show_and_exit(verdict: Verdict, as_json: bool) -> NoReturn:
    """Print a verdict, and end the command with its exit code."""
    show(verdict, as_json)
    exit_with_status(verdict)


def exit_with_status(verdict: Verdict, *, as_asked: bool = False) -> NoReturn:
    """End the command with a verdict's exit code. See `exit_code` for `as_asked`."""
    raise typer.Exit(exit_code(verdict.status, as_asked=as_asked))


def show(
    verdict: Verdict,
    as_json: bool,
    *,
    every_way: bool = False,
    headline: str | None = None,
    said: Sequence[Issue] = (),
    with_versions: bool = True,
) -> None:
    """Print a verdict as JSON on standard output, or else in words on standard error.

    Only the best ways out are printed, unless `every_way` asks for all, and for how to take them by
    hand. `headline` replaces the words after the status. The issues in `said` have been printed
    already, and are not printed again. Without `with_versions`, the stack is left to --verbose.
    """
    report = report_of(verdict, brief=not (as_json or is_verbose()))
    if as_json:
        emit(json.dumps(report.to_json(), indent=2) + "\n")
        return
    say(f"{report.status}: {headline or _headline(report)}", hanging=2)
    say(f"Machine: {describe_machine(report.machine, report.ceiling)}", hanging=2)
    if report.stack and is_verbose():
        say()
        _print_table(list(_stack_rows(report.stack, report.recipe)))
        if report.recipe:
            _show_proof_and_needs(report.recipe, report)
    elif report.stack and with_versions:
        _show_pins(report.stack, report.recipe)
    if report.recipe:
        _show_manual_steps(report.recipe, verdict.case.manifest.format)
    issues = not_yet_said(verdict.issues, said)
    ways = report.alternatives
    if not (every_way or is_verbose()):
        ways = _best_ways(ways)
        if any(way.status == "ok" and way.change != "gpu" for way in ways):
            issues = [issue for issue in issues if issue.reason is not Reason.ESCAPE]
    named = ""
    if not (every_way or is_verbose()) and len(ways) == 2 and _needs_no_second(ways[0]):
        if ways[1].change != "gpu":
            named = f"Or {ways[1].summary[0].lower()}{ways[1].summary[1:]}. "
        ways = ways[:1]
    show_issues(issues)
    show_alternatives(ways, by_hand=every_way)
    if more := len(report.alternatives) - len(ways):
        say(f"{named}--verbose shows {more} more, and the details.", hanging=2)


def not_yet_said(issues: Sequence[Issue], said: Sequence[Issue]) -> list[Issue]:
    """Return the issues whose words are not those of any in `said`."""
    old = set(findings(said))
    return [issue for issue in issues if old.isdisjoint(findings([issue]))]


def _best_ways(ways: Sequence[Alternative]) -> tuple[Alternative, ...]:
    """Return the first way out and one other: one without a risk, or else of another kind.

    A cluster's parts are one answer, so none of them is cut.
    """
    without_risk = [way for way in ways[1:] if way.status == "ok"]
    of_other_kinds = [way for way in ways[1:] if way.change != ways[0].change]
    best = [*ways[:1], *(without_risk or of_other_kinds or ways[1:])[:1]]
    return tuple(way for way in ways if way in best or way.nodes)


def _needs_no_second(way: Alternative) -> bool:
    """Return whether a way out is so safe that the next one need only be named."""
    return way.status == "ok" and way.change in ("build", "framework") and not way.nodes


def _headline(report: Report) -> str:
    """Return the words that follow the status on the first line of a report."""
    errors = {finding.code for finding in report.findings if finding.severity == "error"}
    changes = {way.change for way in report.alternatives}
    if errors == {"driver-too-old"} and "minor-compat" in changes:
        return "its CUDA is newer than the driver, but --minor-compat usually works"
    codes = {finding.code for finding in report.findings}
    if report.status == "risky" and LEFT_OUT in codes:
        return "it starts only if you supply what is left out"
    if report.status == "risky" and NOT_INSTALLED in codes:
        return "it starts only if Python finds the repository's own package"
    if report.status == "unknown" and UNMET_IMPORT in codes:
        return "it starts only if you supply what the program imports"
    if errors == {"repository"}:
        return "it does not start unless the repository is installed too"
    if report.status == "ok" and _leaves_packages_out(report):
        return "the GPU packages fit this machine"
    return _VERDICTS[report.status]


def _leaves_packages_out(report: Report) -> bool:
    """Return whether the report says that some of the user's packages were not judged."""
    return any(finding.code == "unjudged" for finding in report.findings)


def describe_machine(machine: Machine, ceiling: str | None) -> str:
    """Return a machine in one line: its GPUs, driver, newest CUDA (`ceiling`) and platform."""
    cards = [f"{gpu.name or 'GPU'} ({gpu.cc or 'capability unknown'})" for gpu in machine.gpus]
    parts = []
    for card, count in Counter(cards).items():
        parts.append(f"{count} x {card}" if count > 1 else card)
    if machine.driver:
        parts.append(f"driver {machine.driver}")
    if ceiling and ceiling != NO_CUDA:
        parts.append(f"CUDA up to {ceiling}")
    parts.append(f"{machine.os} {machine.arch}")
    if machine.glibc:
        parts.append(f"glibc {machine.glibc}")
    return ", ".join(parts)


def show_issues(issues: Sequence[Issue]) -> None:
    """Print issues in words after a blank line: the errors, the warnings, and then the notes.

    Without --verbose, the notes are fewer and shorter, and some come first as labelled lines.
    """
    lines = []
    if not is_verbose():
        issues = [with_one_quote(issue) for issue in issues]
    for finding in findings(by_severity(issues)):
        if finding.severity != NOTE:
            lines.append(f"{finding.severity} [{finding.code}]: {finding.message}")
        elif is_verbose():
            lines.append(f"note: {finding.message}")
    if not is_verbose():
        lines += (f"note: {note}" for note in brief_notes(issues))
        for line in summary_lines(issues):
            say(line, hanging=2)
    if lines:
        say()
    for line in lines:
        say(line, hanging=2)


def show_alternatives(ways: Sequence[Alternative], *, by_hand: bool = False) -> None:
    """Print ways out, each with its steps, its cost and its command.

    Where that command is a `gpuenv fix` that does it all, the commands for pip and conda are
    printed too only with `by_hand`.
    """
    if not ways:
        return
    say("\nWhat would work, smallest change first:" if len(ways) > 1 else "\nWhat would work:")
    for number, way in enumerate(ways, 1):
        mark = f" ({way.status})" if way.status in ("risky", "unknown") else ""
        steps = f": {', '.join(way.steps)}" if way.steps else ""
        say(f"{number}. {way.summary}{mark}{steps}", hanging=3)
        if way.cost:
            say(f"   {way.cost}", hanging=3)
        does_it_all = way.args[0] == "fix" and "--dry-run" not in way.args
        if way.commands and (by_hand or not does_it_all):
            for command in way.commands:
                say(f"   {command}")
            say(f"   Or, {'with gpuenv' if way.args[0] == 'fix' else 'for a new environment'}:")
        say(f"   {command_line(['gpuenv', *way.args], windows=os.name == 'nt')}")


def _show_pins(stack: Stack, recipe: Recipe | None) -> None:
    """Print a stack's versions in a few lines, and whether they were ever tried."""
    versions = [f"{framework.name} {framework.version}" for framework in stack.frameworks]
    if stack.python:
        versions.append(f"Python {stack.python}")
    say(f"Versions: {', '.join(versions)}", hanging=2)
    libraries = []
    for title, library in (("CUDA", stack.cuda), ("cuDNN", stack.cudnn), ("NCCL", stack.nccl)):
        if library:
            place = " (system)" if library.provider == "system" else ""
            version = f" {library.version}" if library.version else ""
            libraries.append(f"{title}{version}{place}")
    if libraries:
        say(f"GPU libraries: {', '.join(libraries)}", hanging=2)
    if recipe and (extras := [pin.spec for pin in _extra_pins(stack, recipe)]):
        say(f"Also needed: {', '.join(extras)}", hanging=2)
    if unmeasured := [pin.name for pin in stack.frameworks if pin.evidence == "documented"]:
        untried = "Not tried by gpuenv. " if recipe and not _is_proven(stack) else ""
        say(f"{untried}The GPU support of {listed(unmeasured)} is from its documentation.")
    elif recipe and _is_proven(stack):
        say("gpuenv has installed and run these versions, on a CPU. --verbose explains each.")
    elif recipe:
        say("gpuenv has not tried these exact versions. --verbose explains each.")


def _is_proven(stack: Stack) -> bool:
    """Return whether this very stack has been installed and run."""
    return all(framework.proven for framework in stack.frameworks)


def _extra_pins(stack: Stack, recipe: Recipe) -> list[Pin]:
    """Return the pins that gpuenv adds to a stack: those that avoid known faults, and tools."""
    extras = []
    for pin in (*recipe.conda, *recipe.pip):
        if pin.role in ("remedy", "tool") or (pin.role == "python" and not stack.python):
            extras.append(pin)
    return extras


def _stack_rows(stack: Stack, recipe: Recipe | None) -> Iterator[tuple[str, str, str]]:
    """Yield (name, version, explanation) for each row of the table that shows a stack.

    The rows are its frameworks, Python and libraries, and then the recipe's remedies and tools.
    """
    pins = (*recipe.conda, *recipe.pip) if recipe else ()
    why = {pin.name: pin.why for pin in pins}
    for framework in stack.frameworks:
        facts = [why.get(framework.name), _KERNELS.get(framework.kernels or "")]
        evidence = _EVIDENCE.get(framework.evidence or "")
        yield framework.name, framework.version, "; ".join(filter(None, [*facts, evidence]))
    if stack.python:
        yield "python", stack.python, why.get("python", "")
    for title, library in (("CUDA", stack.cuda), ("cuDNN", stack.cudnn), ("NCCL", stack.nccl)):
        if library:
            yield title, library.version or "?", _PROVIDERS[library.provider]
    if recipe:
        for pin in _extra_pins(stack, recipe):
            yield pin.name, pin.spec.removeprefix(pin.name).lstrip("="), pin.why


def _print_table(rows: Sequence[tuple[str, str, str]]) -> None:
    """Print (name, version, explanation) rows in aligned columns."""
    name_width = max(len(row[0]) for row in rows)
    version_width = max((len(row[1]) for row in rows if len(row[1]) <= _LONG_VERSION), default=0)
    for name, version, why in rows:
        line = f"  {name:{name_width}}  {version:{version_width}}  {why}".rstrip()
        say(line, hanging=min(name_width + version_width + 6, 40))


def _show_proof_and_needs(recipe: Recipe, report: Report) -> None:
    """Print whether a recipe was ever tried, and what it needs of a machine."""
    say()
    if report.stack and _is_proven(report.stack):
        names = listed(framework.name for framework in report.stack.frameworks)
        extra = [pin for pin in (*recipe.conda, *recipe.pip) if pin.role in ("user", "tool")]
        rest = ""
        if extra or _leaves_packages_out(report):
            rest = " Your own packages were no part of that."
        say(
            f"Tried: gpuenv installed {names} with these pins, and ran it on a CPU with its GPU"
            f" libraries loaded.{rest} `--as-of proof` takes the other packages as they were that"
            " day."
        )
    else:
        say("Not tried: gpuenv has not installed these exact versions.")
    say("It needs:")
    for sentence in needs(recipe):
        say(f"  {sentence}", hanging=4)
    if recipe.variables and recipe.installer == "conda":
        say(f"Activation sets {listed(recipe.variables)}. Your own folders in them are kept.")


def _show_manual_steps(recipe: Recipe, format: str) -> None:
    """Print what the user must do after installing a recipe's file with conda or pip."""
    if recipe.variables and recipe.installer != "conda":
        say("pip cannot set variables, so set these after each activation:")
        for line in assignments(recipe):
            say(f"  {line}")
    if recipe.steps and format != "command":  # that line has them
        say("After installing with conda or pip, run the commands at the top of the file.")
