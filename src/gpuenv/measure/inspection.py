"""Everything that can be measured of one file: a wheel, a conda package or a bare library."""

import tempfile
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from gpuenv.errors import InputError, OutsideError
from gpuenv.files import reason
from gpuenv.index.load import Index
from gpuenv.measure.archive import scan
from gpuenv.measure.binary import Binary
from gpuenv.measure.contents import describe
from gpuenv.measure.kernels import Group, groups, is_nvidias, library_kernels
from gpuenv.measure.outline import Outline
from gpuenv.measure.package_code import code_by_cuda, compiling_cuda, cuda_in_name
from gpuenv.measure.profiles import PACKAGE_PROFILES, PROFILES, Profile
from gpuenv.measure.upstream import Upstream, Watch, as_release, local_outline
from gpuenv.network import settings
from gpuenv.network.pages import Link, filename_of
from gpuenv.numbers import num
from gpuenv.rules.kernels import runs_on

_NO_OUTLINE = Outline((), {}, {})
_ENDINGS = (".whl", ".conda", ".tar.bz2", ".so", ".dll", ".pyd")


class Inspection(NamedTuple):
    file: str
    fields: dict[str, Any]  # those of a Build that could be established
    groups: list[Group]  # of its own fatbins, the largest first
    binaries: dict[str, int]  # those with GPU code, and their fatbins
    builds: tuple["Inspection", ...] = ()  # of a wheel that holds one for each CUDA


def inspect(what: str, watch: Watch, index: Index) -> Inspection:
    """`what` is a path, an address, or a requirement to look up on the user's package index."""
    if "://" not in what and (_exists(what) or not _is_requirement(what)):
        path = Path(what)
        binaries = scan(path)
        outline = local_outline(path) if zipfile.is_zipfile(path) else _NO_OUTLINE
        return _inspection(path.name, outline, binaries, index)
    try:
        folder = tempfile.TemporaryDirectory(prefix="gpuenv-")
    except OSError as error:
        raise OutsideError(f"cannot make a temporary folder: {reason(error)}") from error
    with folder:
        upstream = Upstream(settings.load(), Path(folder.name), watch)
        link = _link(what, upstream)
        with upstream.downloaded(link) as path:
            return inspect(str(path), watch, index)._replace(file=link.filename)


def _exists(what: str) -> bool:
    try:
        return Path(what).exists()
    except (OSError, ValueError):
        return False


def _is_requirement(what: str) -> bool:
    try:
        return not what.endswith(_ENDINGS) and not Requirement(what).url
    except InvalidRequirement:
        return False


def _link(what: str, upstream: Upstream) -> Link:
    if "://" in what:
        try:
            name = filename_of(what)
        except ValueError:
            name = ""
        if not name or not what.startswith(("http://", "https://", "file://")):
            raise InputError("the address must be that of a file, by http, https or file")
        return Link(name, what, what.partition("#sha256=")[2] or None)
    wanted = Requirement(what)
    for release in upstream.releases(wanted.name):
        if (release.os, release.arch) == (
            "linux",
            "x86_64",
        ) and release.version in wanted.specifier:
            return release.wheel
    raise InputError(
        f"{what} is not a file, and your package index has no Linux x86-64 wheel of it"
    )


def _inspection(
    name: str, outline: Outline, binaries: Sequence[Binary], index: Index
) -> Inspection:
    release = as_release(Link(name, "", None))
    profiles = (*PROFILES.values(), *PACKAGE_PROFILES.values())
    recorded = (profile for profile in profiles if outline.facts(profile))
    extras = tuple(extra for profile in PROFILES.values() for extra in profile.extras)
    profile = next(recorded, Profile({}))._replace(extras=extras)
    windows = any(binary.name.lower().endswith((".dll", ".pyd")) for binary in binaries)
    fields = describe(
        outline, binaries, profile, release.os if release else "windows" if windows else "linux"
    )
    own = [binary for binary in binaries if not is_nvidias(binary)]
    if "sass" in fields and "cuda" not in outline.facts(profile):
        named = release and cuda_in_name(release.package)
        clues = filter(None, (named, fields.get("cuda"), compiling_cuda(binaries, index)))
        if cuda := max(clues, key=num, default=None):
            fields["cuda"] = cuda
    if not own and (kernels := library_kernels(binaries)):  # one of NVIDIA's own packages
        fields = {k: v for k, v in fields.items() if k in ("glibc", "requires")}
        fields |= {"sass": kernels.sass, "ptx": kernels.ptx}
    if release:
        fields = {"os": release.os, "arch": release.arch, "pythons": release.pythons} | fields
        if release.glibc:
            fields["glibc"] = max(release.glibc, fields.get("glibc", ""), key=num)
    builds = []
    for pattern in filter(None, (profile.by_cuda for profile in profiles)):
        for code in code_by_cuda(binaries, pattern, index).values():
            builds.append(Inspection(name, {"arch": fields.get("arch"), **code}, [], {}))
    if builds:  # a blend of them is nothing that a user gets
        fields = {k: v for k, v in fields.items() if k not in ("cuda", "sass", "ptx", "loads")}
    return Inspection(
        name,
        fields,
        sorted(groups(own), key=lambda group: -group.fatbins),
        {binary.name: len(binary.fatbins) for binary in binaries if binary.fatbins},
        tuple(builds),
    )


def gpus_of(found: Inspection, index: Index) -> list[dict[str, Any]]:
    """For each capability, how the general kernels run there and how many fatbins have code."""
    if found.builds:  # no one answer holds for all of them
        return []
    fields = found.fields
    toolkit = index.toolkits.get(fields.get("cuda", ""))
    generic = fields.get("arch") == "aarch64" and (toolkit is None or toolkit.generic_arm)
    rows = []
    for known in index.capabilities:
        if known.jetson and fields.get("arch") == "x86_64":
            continue
        runs = partial(runs_on, cc=known.cc, index=index, generic=generic)
        how = runs(fields.get("sass", ()), fields.get("ptx", ()))
        count = sum(group.fatbins for group in found.groups if runs(group.sass, group.ptx))
        rows.append({"cc": known.cc, "example": known.example, "runs": how, "fatbins": count})
    return rows
