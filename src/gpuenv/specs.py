"""Parsing of the frameworks, packages and versions that a user types, into a Manifest."""

import os
import re
import unicodedata
from calendar import monthrange
from collections.abc import Iterable
from contextlib import suppress
from datetime import date

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from gpuenv.errors import InputError
from gpuenv.index.load import Index
from gpuenv.index.records import Framework
from gpuenv.model.era import Era, EraSource
from gpuenv.model.machine import Machine
from gpuenv.model.manifest import PROOF, Manifest
from gpuenv.model.requirement import (
    FrameworkRequirement,
    Requirement,
    admits,
    depends_on_python,
    marker_holds,
    name_of,
    parse,
)
from gpuenv.numbers import is_dotted, series
from gpuenv.text import listed, one_line, redact_for_install, without_credentials

LONGEST_SPEC = 2000
MOST_PACKAGES = 5000

_NAME = re.compile(r"\s*([A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?)\s*(?:\[([\w\s,-]*)\])?\s*")
_CLAUSE = re.compile(
    r"(===?|=|!=|~=|<=?|>=?|)v?([0-9][0-9a-z.*]{0,30}?)(\.post\d+)?(\+[a-z0-9.]+)?"
)
_LOOSE_PIN = re.compile(r"^([\w.-]+(?:\[[^\]]*\])?)(?:\s*=\s*|\s+)(?=\d)")
_CUDA_TAG = re.compile(r"(?<![a-z])cu(?:da)?_?(?:(\d{1,2}\.\d)|(1\d|[7-9])(\d)(?!\d))")


def make_manifest(
    index: Index,
    frameworks: Iterable[str],
    *,
    python: str | None = None,
    cuda: str | None = None,
    cudnn: str | None = None,
    nccl: str | None = None,
    packages: Iterable[str] = (),
    minor_compat: bool = False,
    strict: bool = False,
    build_tools: bool = False,
    format: str = "conda",
    machine: Machine | None = None,
    as_of: str | None = None,
    no_vendor_indexes: bool = False,
    entry_points: Iterable[str] = (),
    without: Iterable[str] = (),
) -> Manifest:
    """Validate the user's arguments and return them as a Manifest.

    A framework that is listed in `packages` is treated like those in `frameworks`.
    """
    wanted = [parse_framework(text, index) for text in frameworks]
    others = []
    packages = list(packages)
    for package in map(_parse_with, (text for text in packages if text != ".")):
        undecided = package.marker and (machine is None or depends_on_python(package.marker))
        framework = index.framework_called(package.name)
        if not framework or package.url or undecided or not is_indexed(package, framework, index):
            others.append(package)
        elif marker_holds(package.marker, machine or Machine(), None):
            wanted.append(parse_framework(str(package._replace(marker=None)), index))
    for dependency in _pinned_by_other_frameworks(wanted, index):
        wanted.remove(dependency)
        others.append(Requirement(name_of(dependency.text), dependency.releases))
    if len(others) + len(wanted) > MOST_PACKAGES:
        raise InputError(f"a request can name {MOST_PACKAGES} packages at most")
    for requirement in wanted:
        framework = index.frameworks[requirement.framework]
        if framework.runtime != "python" and (others or python):
            raise InputError(f"{framework.title} is not for Python, so drop --with and --python")
    release = None if python is None else _parse_python(python)
    day = None if as_of is None else _parse_as_of(as_of)
    era = None
    if day is not None and day not in ("now", PROOF):
        era = Era(date.fromisoformat(day), EraSource.FLAG)
    return Manifest(
        tuple(dict.fromkeys(wanted)),
        python=release and series(release),
        python_release=release if release and release != series(release) else None,
        cuda=None if cuda is None else _parse_cuda(cuda),
        cudnn=None if cudnn is None else _parse_library_version("cudnn", cudnn, "8.9"),
        nccl=None if nccl is None else _parse_library_version("nccl", nccl, "2.21"),
        packages=tuple(dict.fromkeys(others)),
        minor_compat=minor_compat or os.environ.get("GPUENV_MINOR_COMPAT") == "1",
        strict=strict,
        build_tools=build_tools,
        format=format,
        as_of=day,
        era=era,
        no_vendor_indexes=no_vendor_indexes,
        with_repository="." in packages,
        entry_points=tuple(entry_points),
        without=_parse_without(without, wanted, others, with_repository="." in packages),
    )


def _parse_without(
    names: Iterable[str],
    frameworks: list[FrameworkRequirement],
    packages: list[Requirement],
    *,
    with_repository: bool,
) -> tuple[str, ...]:
    """Return the canonical names that --without gives. Refuse one that is also asked for.

    As for --with, "." is the repository's own package.
    """
    asked = {package.name for package in packages} | {wanted.framework for wanted in frameworks}
    if with_repository:
        asked.add(".")
    left_out: list[str] = []
    for text in names:
        if text != "." and (not _NAME.fullmatch(text) or "[" in text):
            raise InputError(f"--without takes a package's name alone, not {text!r:.60}")
        name = text if text == "." else canonicalize_name(text.strip())
        if name in asked:
            raise InputError(f"{name} is both asked for and named by --without")
        left_out.append(name)
    return tuple(dict.fromkeys(left_out))


def _pinned_by_other_frameworks(
    wanted: list[FrameworkRequirement], index: Index
) -> list[FrameworkRequirement]:
    """Return the requirements for packages that another requested framework pins itself.

    For example, torch pins its own triton. Beside torch, triton is an ordinary requirement, for
    which the solver chooses no build.
    """
    present: set[str | None] = set()
    for requirement in wanted:
        framework = index.frameworks[requirement.framework]
        present.update((framework.name, framework.companion_of, *framework.builds_on))
    present.discard(None)
    return [item for item in wanted if index.frameworks[item.framework].comes_with in present]


def parse_framework(text: str, index: Index) -> FrameworkRequirement:
    """Parse one `--framework` value, such as `tf==1.14`, into a requirement.

    A two-part version means the whole series. A build suffix such as `+cu118` is stored apart.
    """
    plain = _normalized(text[: LONGEST_SPEC + 1])
    found = _NAME.match(plain) if len(text) <= LONGEST_SPEC else None
    if not found:
        raise InputError(f"{_quoted(text)} is not a framework such as tf==1.14 or torch")
    typed = found[1].replace("_", "-")
    framework = index.framework_called(typed)
    if not framework:
        raise InputError(_unknown_name_message(typed, index))
    named = [canonicalize_name(extra.strip()) for extra in (found[2] or "").split(",")]
    extras = tuple(extra for extra in named if extra in (framework.extra, *framework.extras))
    others = [
        extra for extra in named if re.fullmatch(r"[a-z0-9-]+", extra) and extra not in extras
    ]
    features = tuple(dict.fromkeys(others)) if framework.is_package else ()
    wanted = re.sub(r"\s", "", plain[found.end() :])
    try:
        releases, suffix = _parse_versions(wanted, posts_are_builds=not framework.is_package)
    except InvalidSpecifier:
        hint = f"write it as {typed}==2.4 or {typed}>=2.1,<2.6"
        raise InputError(f"cannot read the version in {_quoted(text)}: {hint}") from None
    name = f"{typed}[{','.join(extras + features)}]" if extras or features else typed
    operator = "==" if wanted[:1].isdigit() else ""
    text = name + operator + wanted
    return FrameworkRequirement(
        framework.name, releases, text, suffix, extras=extras, features=features
    )


def is_indexed(requirement: Requirement, framework: Framework, index: Index) -> bool:
    """Return whether the solver should choose a build for a requirement on this framework.

    If gpuenv's index lacks a package's release or build, the package stays an ordinary requirement,
    of which only the name and the tag are checked.
    """
    if not framework.is_package:
        return True
    # Plain cupy is only source, so it stands for any of CuPy's wheels. Plain spconv is a CPU build.
    is_any = requirement.name == framework.name and framework.name not in framework.distributions
    if requirement.url or not (is_any or requirement.name in framework.packages):
        return False
    for build in index.builds(framework.name):
        is_same_package = is_any or build.package == requirement.name
        if is_same_package and admits(requirement.specifier, build.version):
            return True
    return False


def parse_package(text: str) -> Requirement:
    """Parse a requirement leniently: accept also `numpy=1.24` and full-width characters."""
    return parse(_LOOSE_PIN.sub(r"\1==", unicodedata.normalize("NFKC", text).strip()))


def cuda_in(text: str) -> str | None:
    """Return the CUDA series in a tag such as `cuda112py39`, `cuda10.2_0` or `+cu118`, or None."""
    found = _CUDA_TAG.search(text)
    if not found:
        return None
    return found[1] or f"{found[2]}.{found[3]}"


def _parse_versions(text: str, *, posts_are_builds: bool) -> tuple[SpecifierSet, str | None]:
    """Parse comma-separated version clauses into a specifier and a build suffix, if any.

    With `posts_are_builds`, `.post112` is a part of the suffix and not of the version.
    """
    clauses, suffix = [], None
    if not text:
        return SpecifierSet(""), None
    for clause in text.split(","):
        parts = _CLAUSE.fullmatch(clause)
        if not parts:
            raise InvalidSpecifier(clause)
        number, post = parts[2], parts[3] or ""
        clauses.append(_normalize_clause(parts[1], number if posts_are_builds else number + post))
        if clauses[-1].startswith("=="):
            local = parts[4] or ""
            build_suffix = post + local if posts_are_builds else local
            if build_suffix:
                suffix = build_suffix
    return SpecifierSet(",".join(clauses)), suffix


def _normalize_clause(operator: str, number: str) -> str:
    """Return one version clause in PEP 440 form, reading a version such as 2.4 as a series."""
    operator = "==" if operator in ("", "=", "===") else operator
    number = re.sub(r"\.x$", ".*", number)
    if operator in ("==", "!=") and is_dotted(number, 2):
        return f"{operator}{number}.*"
    if operator in ("<=", ">") and is_dotted(number, 2) and ("." in number or operator == "<="):
        *head, last = number.split(".")  # the series is one step: <=2.4 holds 2.4.1
        following = ".".join([*head, str(int(last) + 1)])
        return f"<{following}" if operator == "<=" else f">={following}"
    return operator + number


def _parse_with(text: str) -> Requirement:
    """Parse one `--with` value. Raise InputError if it is malformed or holds a credential."""
    if len(text) > LONGEST_SPEC or not text.strip().isprintable():
        raise InputError(f"--with {_quoted(text)} must be one line of at most {LONGEST_SPEC}")
    # conda's single sign names a series.
    conda_style = re.fullmatch(r"\s*([\w.-]+)\s*=\s*(\d+(?:\.\d+)?)\s*", text)
    try:
        package = parse_package(f"{conda_style[1]}=={conda_style[2]}.*" if conda_style else text)
    except (ValueError, RecursionError) as error:
        hint = "such as numpy, scipy<1.11 or name @ file:///path"
        raise InputError(f"--with {_quoted(text)} is not a requirement {hint}") from error
    if package.url and redact_for_install(package.url) != package.url:
        raise InputError(f"--with {package.name} has a credential in its address")
    return package


def _parse_python(text: str) -> str:
    """Return a `--python` value as a dotted version. Accept 310, py310, cp310 and python3.10."""
    number = re.sub(r"^(?:python|py|cp)[ =-]*", "", _normalized(text))
    number = re.sub(r"^([23])(\d{1,2})$", r"\1.\2", number)
    number = re.sub(r"\.[x*]$", "", number)
    if not (is_dotted(number, 3) and "." in number):
        raise InputError(f"--python {_quoted(text)} is not a version such as 3.10")
    return number


def _parse_cuda(text: str) -> str:
    """Return a `--cuda` value as a dotted version. Accept cu118, +cu118, 118 and cu12 too."""
    number = re.sub(r"^\+?cu(?=\d)", "", _normalized(text))
    return _parse_library_version("cuda", re.sub(r"^(1\d|[89])(\d)$", r"\1.\2", number), "11.8")


def _parse_library_version(library: str, text: str, example: str) -> str:
    """Return the dotted version in the value of `--LIBRARY`, or raise an error with `example`."""
    number = re.sub(rf"^(?:{library}[ =_-]*)?v?|\.?[x*]$", "", _normalized(text))
    if not is_dotted(number):
        raise InputError(f"--{library} {_quoted(text)} is not a version such as {example}")
    return number


def _parse_as_of(text: str) -> str:
    """Return an `--as-of` value as an ISO date, "now" or PROOF.

    A year or a month stands for its last day.
    """
    if _normalized(text) in ("now", "today"):
        return "now"
    if _normalized(text) == PROOF:
        return PROOF
    found = re.fullmatch(r"(20\d\d)(?:[-/.](\d\d?)(?:[-/.](\d\d?))?)?", _normalized(text))
    with suppress(ValueError):
        if found:
            year, month = int(found[1]), int(found[2] or 12)
            return date(year, month, int(found[3] or monthrange(year, month)[1])).isoformat()
    raise InputError(f"--as-of {_quoted(text)} is not a date such as 2019-06-18, now, or {PROOF}")


def _normalized(text: str) -> str:
    """Return the text stripped, in lower case, and with full-width characters made ordinary."""
    return unicodedata.normalize("NFKC", text).strip().lower()


def _unknown_name_message(typed: str, index: Index) -> str:
    """Return the error message for an unknown framework, with a guess at what was meant."""
    from difflib import get_close_matches

    names = [alias for framework in index.frameworks.values() for alias in framework.aliases]
    if glued := re.fullmatch(r"(.*?)-?([0-9][0-9.]*)", typed):
        guesses = [f"{glued[1]}=={glued[2]}"] if glued[1] in names else []
    else:
        guesses = get_close_matches(typed, names, n=1, cutoff=0.7)
    known = listed(framework.short for framework in index.main_frameworks.values())
    guess = f"Did you mean {guesses[0]}? " if guesses else ""
    return (
        f"{_quoted(typed)} is not a framework that gpuenv knows: it has {known}, and some packages"
        f" with GPU code. {guess}Other packages go under --with."
    )


def _quoted(text: str) -> str:
    """Return the user's text for an error message: quoted, shortened and without credentials."""
    return f'"{one_line(without_credentials(text[:200]))[:80]}"'
