"""What the rules say of the stack that a log and the flags describe, however little that is."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from gpuenv.checking.check import check, check_manifest
from gpuenv.diagnosis.facts import Facts
from gpuenv.errors import InputError
from gpuenv.index.load import Index
from gpuenv.index.ranges import version, within
from gpuenv.index.records import EMPTY, Build
from gpuenv.model.inventory import Binary, Inventory
from gpuenv.model.issue import ERROR, NOTE
from gpuenv.model.machine import Machine
from gpuenv.model.manifest import Manifest
from gpuenv.model.report import Finding, Stack
from gpuenv.model.requirement import Requirement, name_of
from gpuenv.numbers import num, series
from gpuenv.reporting.reports import report_of
from gpuenv.reporting.wording import findings, named
from gpuenv.rules.case import Case
from gpuenv.rules.libraries import is_version
from gpuenv.rules.platform import is_for
from gpuenv.solver.candidates import frameworks_of, of_releases
from gpuenv.specs import cuda_in, parse_framework

_MOST_KINDS = 24  # with more builds that fit, the log says too little to judge any
_ARCH = ("arch-too-new", "arch-too-old")


class Assessment(NamedTuple):
    findings: tuple[Finding, ...] = ()  # errors and warnings
    excluded: frozenset[str] = frozenset()  # the codes that the rules looked for and did not find
    facts: Mapping[str, str] = EMPTY  # for the conditions of causes
    manifest: Manifest = Manifest()  # the stack that was judged
    stack: Stack | None = None
    guessed: bool = False  # the release has other builds, and this is a plain install's
    notes: tuple[str, ...] = ()


def assess(given: Manifest, facts: Facts, machine: Machine, index: Index) -> Assessment:
    manifest = _completed(given, facts, index)
    case = Case(manifest, machine, index)
    verdict = _of_the_release(case, facts)
    if not verdict.stack:
        wider = _of_all_that_fit(case, facts)
        plain_install = any(finding.code != "no-build" for finding in verdict.findings)
        verdict = wider._replace(findings=verdict.findings + wider.findings, guessed=plain_install)
    cuda = verdict.facts.get("cuda") or _cuda_named(manifest, facts)
    known = {
        "framework": facts.framework,
        "os": machine.os,
        "cc": " ".join(case.gpus),
        "cudnn": manifest.cudnn,
        "release": _release_named(manifest),
        **verdict.facts,
        "cuda": cuda,
    }
    verdict = verdict._replace(facts={name: value for name, value in known.items() if value})
    if given.cuda and manifest.cuda and series(given.cuda) != series(manifest.cuda):
        note = f"The log shows the build for CUDA {manifest.cuda}, whatever else is installed."
        verdict = verdict._replace(notes=(*verdict.notes, note))
    return _with_the_logs_own(verdict, cuda, facts, case)


def _completed(manifest: Manifest, facts: Facts, index: Index) -> Manifest:
    """The flags hold where they speak, and the log says the rest."""
    values, wanted = facts.values, list(manifest.frameworks)
    if facts.framework and not any(one.releases for one in wanted):
        framework = index.frameworks[facts.framework]
        name = wanted[0].framework if wanted else framework.short
        wanted = wanted or [parse_framework(name, index)]
        if "release" in values and name in framework.aliases:
            with suppress(InputError):
                wanted[0] = parse_framework(f"{name}=={values['release']}", index)
    asked_about: set[str] = set()
    for quirk in index.quirks_of(facts.framework or "", remedies=False):
        asked_about.update(map(name_of, quirk.when.get("with", "").split("|")))
    asked_about -= {package.name for package in manifest.packages}
    in_tracebacks = (Requirement(name) for name in facts.packages if name in asked_about)
    manifest = manifest._replace(frameworks=tuple(wanted))
    return manifest._replace(
        python=manifest.python or values.get("python"),
        cuda=_cuda_in_use(Case(manifest, Machine(), index), values.get("cuda")),
        cudnn=manifest.cudnn or values.get("cudnn"),
        packages=(*manifest.packages, *in_tracebacks),
    )


def _builds(case: Case) -> Sequence[Build]:
    """Those of the wanted releases of the first framework."""
    names = frameworks_of(case.manifest, case.index)
    return of_releases(names[0], case) if names else ()


def _cuda_in_use(case: Case, logged: str | None) -> str | None:
    """--cuda is often the system's toolkit. It does not choose a build that the log rules out."""
    flagged = case.manifest.cuda
    if flagged and logged and {series(flagged), logged} <= {build.cuda for build in _builds(case)}:
        return logged
    return flagged or logged


def _of_the_release(case: Case, facts: Facts) -> Assessment:
    manifest = case.manifest
    if not _release_named(manifest):
        return Assessment()
    verdict = _checked(manifest, case)
    cudas = {build.cuda for build in _builds(case) if is_for(build, case.machine)}
    return verdict._replace(guessed=len(cudas) > 1 and _cuda_named(manifest, facts) not in cudas)


def _of_all_that_fit(case: Case, facts: Facts) -> Assessment:
    """What holds for every build that the log may come from. The newest stands for them."""
    kinds: dict[object, Build] = {}
    for build in _fitting(case, facts):
        kinds.setdefault((series(build.release), build.cuda), build)
    if not 0 < len(kinds) <= _MOST_KINDS:
        return Assessment(manifest=case.manifest)
    verdicts = [_checked(_request_for(build, case), case) for build in kinds.values()]
    first, newest = verdicts[0], next(iter(kinds.values()))
    lead_in = "Every build that fits the log has this fault. For example, " * (len(kinds) > 1)
    shared = [
        finding._replace(message=lead_in + finding.message)
        for finding in first.findings
        if all(finding[:2] in (f[:2] for f in verdict.findings) for verdict in verdicts)
    ]
    return Assessment(
        tuple(shared),
        frozenset.intersection(*(verdict.excluded for verdict in verdicts)),
        {k: v for k, v in first.facts.items() if all(o.facts.get(k) == v for o in verdicts)},
        first.manifest,
        notes=(
            f"The log does not name its release, so {named(newest)} was assumed: the newest that"
            " fits it. Give yours with --framework.",
        ),
    )


def _fitting(case: Case, facts: Facts) -> Iterator[Build]:
    manifest = case.manifest
    cuda = _cuda_named(manifest, facts)
    for build in _builds(case):
        if (
            is_for(build, case.machine)
            and within(build.release, facts.releases)
            and (not cuda or is_version(build.cuda, cuda, "cuda"))
            and (not facts.toolkits or build.cuda in facts.toolkits)
            and (not manifest.python or manifest.python in build.pythons or build.registry)
        ):
            yield build


def _request_for(build: Build, case: Case) -> Manifest:
    short = case.index.frameworks[build.framework].short
    wanted = parse_framework(f"{short}=={build.release}", case.index)
    return case.manifest._replace(frameworks=(wanted,), cuda=build.cuda)


def _checked(manifest: Manifest, case: Case) -> Assessment:
    stated = manifest._replace(strict=False, file=None)
    report = report_of(check_manifest(stated, case.machine, case.index))
    faults = tuple(finding for finding in report.findings if finding.severity != NOTE)
    if not report.stack:
        return Assessment(faults, manifest=manifest)
    asked = {
        **dict.fromkeys(_ARCH, case.gpus and report.status != "unknown"),
        "driver-too-old": case.ceiling,
        "cudnn-mismatch": manifest.cudnn,
        "missing-library": case.manifest.cuda and manifest.cudnn,
        "cpu-build": True,
    }
    found = {finding.code for finding in faults if finding.severity == ERROR}
    facts = {"release": version(report.stack.frameworks[0].version).base_version}
    if report.stack.cuda and report.stack.cuda.version:
        facts["cuda"] = series(report.stack.cuda.version)
        if case.ceiling and num(facts["cuda"]) <= num(case.ceiling):
            facts["usable_cuda"] = facts["cuda"]
    excluded = frozenset(code for code, decided in asked.items() if decided) - found
    return Assessment(faults, excluded, facts, manifest, report.stack)


def _with_the_logs_own(
    verdict: Assessment, cuda: str | None, facts: Facts, case: Case
) -> Assessment:
    """The architectures that a build prints outrank the index, and its CUDA serves without one."""
    judged = bool(verdict.excluded)
    kept = [f for f in verdict.findings if not (facts.archs and f.code in (*_ARCH, "jit"))]
    logged = Inventory(binaries=(_as_logged(None if judged else cuda, facts, case.index),))
    issues = check(logged, case.machine, case.index, Manifest()).issues
    own = findings(found for found in issues if found.severity != NOTE)
    decided = {*(_ARCH if facts.archs and case.gpus else ())}
    if cuda and case.ceiling and not judged:
        decided.add("driver-too-old")
    return verdict._replace(
        findings=tuple(dict.fromkeys([*own, *kept])),
        excluded=(verdict.excluded | decided) - {finding.code for finding in own},
    )


def _as_logged(cuda: str | None, facts: Facts, index: Index) -> Binary:
    """The program, by the CUDA and the architectures that it prints."""
    title = index.frameworks[facts.framework].title if facts.framework else "program"
    sass = tuple(arch for arch in facts.archs if arch[0].isdigit())
    ptx = tuple(arch.removeprefix("compute_") for arch in facts.archs if arch not in sass)
    return Binary(f"This {title}", cuda if cuda and "." in cuda else None, sass, ptx)


def _cuda_named(manifest: Manifest, facts: Facts) -> str | None:
    """By a build's suffix, then by --cuda or the log, then by the names of its libraries."""
    suffixes = (cuda_in((one.suffix or "").replace(".post", "cu")) for one in manifest.frameworks)
    only = facts.toolkits[0] if len(facts.toolkits) == 1 else None
    return next(filter(None, suffixes), None) or (manifest.cuda and series(manifest.cuda)) or only


def _release_named(manifest: Manifest) -> str | None:
    for wanted in manifest.frameworks:
        for clause in wanted.releases:
            if clause.operator == "==":
                return ".".join(map(str, num(clause.version)))
    return None
