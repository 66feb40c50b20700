"""From a framework's releases to its records: which wheels to scan, and what the others inherit."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from gpuenv.index.load import Index
from gpuenv.index.ranges import version, within
from gpuenv.index.records import Build, Framework
from gpuenv.measure.binary import Binary
from gpuenv.measure.contents import describe, requirements
from gpuenv.measure.kernels import flag_targets, general_kernels, in_order
from gpuenv.measure.outline import Outline
from gpuenv.measure.profiles import PACKAGE_PROFILES, PROFILES, Profile
from gpuenv.measure.upstream import Release, Upstream
from gpuenv.network.parallel import in_parallel
from gpuenv.numbers import num, series

# One architecture more or less changes a wheel's binaries by several times this share.
SAME_SIZE = 0.01

Row = dict[str, Any]


class Step(NamedTuple):
    release: Release
    outline: Outline
    scanned: Release | None  # itself, a sibling, or None for a wheel without GPU code


class Survey:
    """The measuring of one framework. `documented` fills the gaps in what its wheels record."""

    records_pure_wheels = False

    def __init__(self, framework: Framework, upstream: Upstream, documented: Index) -> None:
        self.framework, self.upstream = framework, upstream
        self.profile = PROFILES.get(framework.name) or PACKAGE_PROFILES.get(
            framework.name, Profile()
        )
        self.documented = [build for build in documented.builds(framework.name) if build.on_pypi]
        self.notes: list[str] = []  # where a measurement and a record disagree

    def releases(self) -> list[Release]:
        """Newest first."""
        packages = self.profile.plugins or self.framework.packages
        found = [one for name in packages for one in self.upstream.releases(name) if one.pythons]
        return sorted(found, key=lambda release: release.version, reverse=True)

    def new_among(self, releases: Sequence[Release], builds: Sequence[Build]) -> Iterator[Release]:
        """Those past the end of their series or of the index, and late wheels of a series' last."""
        seen = [build for build in builds if build.on_pypi and build.evidence != "documented"]
        last = {
            version(b.version).release[:2]: version(b.version)
            for b in sorted(seen, key=lambda b: version(b.version))
        }
        platforms = {(version(build.version), build.os, build.arch) for build in seen}
        for release in releases:
            newest = last.get(release.version.release[:2]) or max(last.values(), default=None)
            late = (release.version, release.os, release.arch) not in platforms
            if (
                newest is None
                or release.version > newest
                or (release.version == newest and late and not self.documented_as_cpu(release))
            ):
                yield release

    def plan(self, releases: Sequence[Release], keep: Collection[str] = ()) -> list[Step]:
        """A step for each release. The wheels named in `keep` are scanned in any case."""
        outlines = in_parallel(self.upstream.outline, [release.wheel for release in releases])
        pairs = sorted(
            zip(releases, outlines, strict=True), key=lambda p: p[0].wheel.filename not in keep
        )
        steps: list[Step] = []
        for release, outline in pairs:
            step = Step(release, outline, release)
            if self._lacks_gpu_code(step):
                step = step._replace(scanned=None)
            elif release.wheel.filename not in keep:
                siblings = (
                    s.release for s in steps if s.scanned is s.release and self._alike(s, step)
                )
                step = step._replace(scanned=next(siblings, release))
            steps.append(step)
        return steps

    def rows(self, steps: Sequence[Step]) -> list[Row]:
        """Scan what the plan says, and give the records in the order of their file."""
        fronts = self._fronts() if self.profile.plugins and steps else {}
        rows = []
        for scanned in (step for step in steps if step.scanned is step.release):
            binaries = self.upstream.binaries(scanned.release.wheel)
            self.notes += self._disagreements(scanned, binaries)
            for step in steps:
                if step.scanned is scanned.release and (row := self._row(step, binaries, fronts)):
                    rows.append(row)
        return sorted(rows, key=row_order)

    def documented_as_cpu(self, release: Release) -> bool:
        releases = self.framework.cpu_on_pypi.get(f"{release.package} {release.os} {release.arch}")
        return releases is not None and within(str(release.version), releases)

    def _lacks_gpu_code(self, step: Step) -> bool:
        facts = step.outline.facts(self.profile)
        if "cpu" in facts or not step.outline.binaries:
            return True
        return "cuda" not in facts and self.documented_as_cpu(step.release)

    def _alike(self, one: Step, other: Step) -> bool:
        def traits(step: Step) -> object:
            release = step.release
            required, optional = requirements(step.outline, self.profile)
            nvidia = {str(r) for r in required + optional if r.name.startswith(("nvidia", "cuda"))}
            facts = step.outline.facts(self.profile)
            return release.os, release.arch, self._cuda_of_suffix(release), nvidia, facts

        sizes = [sum(step.outline.binaries.values()) for step in (one, other)]
        return (
            one.release.version.release[:2] == other.release.version.release[:2]
            and max(sizes) - min(sizes) <= SAME_SIZE * max(sizes)
            and traits(one) == traits(other)
        )

    def _fronts(self) -> dict[str, Release]:
        """The framework's own wheels by version, where plugins hold its GPU code."""
        return {str(r.version): r for r in self.upstream.releases(self.framework.packages[0])}

    def _row(self, step: Step, binaries: list[Binary], fronts: dict[str, Release]) -> Row | None:
        release, outline, scanned = step
        package, number = release.package, str(release.version)
        also: tuple[str, ...] = ()
        if self.profile.plugins:
            if number not in fronts:
                return None
            front = self.upstream.outline(fronts[number].wheel)
            outline = outline._replace(requires=front.requires + outline.requires)
            package = fronts[number].package
            also = tuple(f"{n}=={number}" for n in (*self.profile.also_install, release.package))
        fields = describe(outline, binaries, self.profile, release.os)
        if "sass" not in fields and not fields.get("ptx"):
            return None
        row: Row = {"framework": self.framework.name, "package": package, "version": number}
        row |= {"release": release.version.base_version, "os": release.os, "arch": release.arch}
        row |= {"cuda": self._cuda_of_suffix(release), "pythons": release.pythons, **fields}
        if release.glibc:
            row["glibc"] = max(release.glibc, row.get("glibc", ""), key=num)
        if also:
            row["also_install"] = also
        self._fill_gaps(row)
        if not row["cuda"] or (self.profile.plugins and "cudnn" not in row):
            self.notes.append(
                f"{release.wheel.filename} does not tell which CUDA and cuDNN it needs"
            )
            return None
        assert scanned
        evidence = "measured" if scanned is release else "inherited"
        if release.wheel.uploaded:
            row["date"] = release.wheel.uploaded
        return row | {"evidence": evidence, "source": scanned.wheel.filename}

    def _cuda_of_suffix(self, release: Release) -> str | None:
        """Paddle 1's .post107 is CUDA 10 with cuDNN 7."""
        post = release.version.post
        return f"{post // 10}.0" if self.profile.cuda_suffix and post and post % 10 == 7 else None

    def _fill_gaps(self, row: Row) -> None:
        """Old wheels record at most cuDNN's major. The documents of their series say the rest."""
        fitting = [
            b for b in self.documented if b.os == row["os"] and row["cuda"] in (None, b.cuda)
        ]
        kin = [build for build in fitting if series(build.release) == series(row["release"])]
        if all(version(row["release"]) < version(build.release) for build in self.documented):
            kin = fitting[-1:]  # from before the documents begin
        same = [b for b in kin if (b.package, b.version) == (row["package"], row["version"])]
        earlier = [b for b in kin if version(b.release) <= version(row["release"])]
        known: Build | None = next(iter(same + earlier + kin[::-1]), None)
        if known is None:
            row.setdefault("nccl_from", "none")
            return
        row["cuda"] = row["cuda"] or known.cuda
        if known.cudnn and row.get("cudnn") == known.cudnn.partition(".")[0]:
            del row["cudnn"]
        for field in ("cudnn", "nccl", "nccl_from"):
            if not same and getattr(known, field):  # the loader itself merges a record of this key
                row.setdefault(field, getattr(known, field))

    def _disagreements(self, step: Step, binaries: list[Binary]) -> Iterator[str]:
        name, kernels = step.release.wheel.filename, general_kernels(binaries)
        if (kernels is None) != self.documented_as_cpu(step.release):
            yield f"{name} has {'no ' if kernels is None else ''}GPU code, against the documents"
        asked = flag_targets(step.outline.facts(self.profile).get("flags", ""))
        if kernels and asked and asked != (found := in_order(kernels.sass + kernels.ptx)):
            yield f"{name} records the targets {' '.join(asked)}, but has {' '.join(found)}"


def row_order(row: Row) -> tuple[object, ...]:
    return version(row["version"]), row["package"], row["os"], row["arch"], num(row["cuda"])


def row_key(row: Row) -> object:
    return Build(**row).key


def updated(steps: Sequence[Step]) -> str | None:
    """The date of the newest wheel, which unlike today's is the same on every run."""
    return max(filter(None, (step.release.wheel.uploaded for step in steps)), default=None)
