"""Why a requirement has no build at all: it cannot work, or the index cannot tell."""

from collections.abc import Sequence

from packaging.specifiers import SpecifierSet

from gpuenv.index.ranges import version
from gpuenv.index.records import Build
from gpuenv.model.issue import ERROR, WARNING, Issue, Reason, issue
from gpuenv.model.requirement import FrameworkRequirement, admits
from gpuenv.numbers import num, series
from gpuenv.rules.case import Case
from gpuenv.rules.platform import is_cpu_on_pypi, is_for
from gpuenv.rules.presence import CPU_SUFFIXES


def why_absent(wanted: FrameworkRequirement, anywhere: Sequence[Build], case: Case) -> Issue:
    """An error if there is no such GPU build, and a doubt if that is not known.

    `anywhere` holds the builds of the wanted releases, for any platform.
    """
    framework = case.index.frameworks[wanted.framework]
    facts = {"wanted": wanted.text, "framework": framework}
    if wanted.suffix in CPU_SUFFIXES:
        return Issue("cpu-build", ERROR, Reason.CPU_BUILD, facts)
    known = case.index.builds(framework.name)
    if not anywhere:
        return _no_release(wanted, sorted({build.release for build in known}, key=version))
    here = [build for build in anywhere if is_for(build, case.machine)]
    if here and (wanted.suffix or wanted.extras):
        newest = [build for build in here if build.release == here[0].release]
        severity = WARNING if case.index.problems else ERROR  # a skipped file may describe it
        return Issue("no-build", severity, Reason.NO_SUCH_BUILD, {**facts, "builds": newest})
    last = next((build for build in known if is_for(build, case.machine)), None)
    # A vendor's index, which cannot be listed, may have later releases than we know.
    from_vendor = last and not last.on_pypi and not here
    if last and from_vendor and version(last.release) < version(anywhere[0].release):
        return Issue("no-build", WARNING, Reason.VENDOR_UNKNOWN, {**facts, "newest": last})
    if cpu := cpu_wheel(wanted, anywhere[0].release, case):
        return cpu
    return Issue("no-build", ERROR, Reason.PLATFORM, {**facts, "machine": case.machine})


def cpu_wheel(wanted: FrameworkRequirement, release: str, case: Case) -> Issue | None:
    """The issue for a release that a plain install gives without GPU code, if it is one."""
    framework = case.index.frameworks[wanted.framework]
    for package in [wanted.package] if wanted.package else framework.packages:
        if is_cpu_on_pypi(framework, package, release, case.machine):
            builds = [b for b in case.index.builds(framework.name) if is_for(b, case.machine)]
            return issue(
                "cpu-build",
                ERROR,
                Reason.CPU_WHEEL,
                package=package,
                release=release,
                machine=case.machine,
                gpu_build=next((b for b in builds if b.release == release), None),
                last=builds[0] if builds else None,
            )
    return None


def _no_release(wanted: FrameworkRequirement, known: list[str]) -> Issue:
    """Only a gap among the known releases proves that there is no such release."""
    facts = {"wanted": wanted.text, "known": known}
    if wanted.releases.is_unsatisfiable():
        return Issue("conflict", ERROR, Reason.CONTRADICTION, facts)
    if not known:
        return Issue("no-build", WARNING, Reason.NEWER, facts)
    unmet = (
        clause
        for clause in sorted(wanted.releases, key=str)
        if not any(admits(SpecifierSet([clause]), release) for release in known)
    )
    clause = next(unmet, None)
    if clause is None:
        return Issue("conflict", ERROR, Reason.CONTRADICTION, facts)
    number = clause.version.removesuffix(".*")
    if num(number) > num(known[-1]) or clause.operator.startswith(">"):
        return Issue("no-build", WARNING, Reason.NEWER, facts)
    if num(number) < num(known[0]) or clause.operator.startswith("<"):
        return Issue("no-build", WARNING, Reason.OLDER, facts)
    if version(number).is_prerelease:
        return Issue("no-build", WARNING, Reason.PRERELEASE, facts)
    patches = [release for release in known if series(release) == series(number)]
    if patches and num(number) > num(patches[-1]):
        return Issue("no-build", WARNING, Reason.NEWER, {**facts, "known": patches})
    below = [release for release in known if num(release) < num(number)]
    near = below[-1:] + known[len(below) : len(below) + 1]
    return Issue("no-build", ERROR, Reason.NO_RELEASE, {**facts, "near": near})
