"""pyproject.toml: the standard tables, and those of Poetry and uv."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from packaging.markers import InvalidMarker, Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from gpuenv.formats.entry import (
    MAX_LINE,
    Document,
    Entries,
    Entry,
    Kind,
    Reading,
    python_entry,
    refusal,
)
from gpuenv.formats.requirements import PipReader
from gpuenv.model.manifest import PackageIndex
from gpuenv.model.requirement import either

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_CHARACTERS = 256 * 2**10
MAX_KEY_PARTS = 20
_ASIDE = ("explicit", "supplemental", "secondary")  # Poetry's priorities below PyPI's
_REVISIONS = ("rev", "ref", "tag", "branch")

T = TypeVar("T")


def parse_toml(path: Path, text: str, most: int = MAX_CHARACTERS) -> dict[str, Any]:
    if len(text) > most:
        raise refusal(path.name, f"larger than the limit of {most // 2**10} KiB")
    if re.search(rf"^[^#=\n.]*(\.[^#=\n.]*){{{MAX_KEY_PARTS},}}[=\]]", text, re.MULTILINE):
        raise refusal(path.name, f"a key has more than the limit of {MAX_KEY_PARTS} parts")
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise refusal(path.name, f"not valid TOML: {error}") from error
    except RecursionError as error:
        raise refusal(path.name, "its values are nested too deeply") from error


def read(path: Path, text: str, reading: Reading) -> list[Entry]:
    """The project's dependencies. If no framework is among them, also an extra that has one."""
    document = parse_toml(path, text)
    main = _Reader(path, text, document, reading)
    entries = main.read("", [])
    if "[tool.pixi" in text:
        from gpuenv.formats import toml_lists

        entries = [*toml_lists.read(path, text, reading), *entries]
    if any(map(reading.is_framework, entries)):
        return entries
    extras = sorted(main.extras().items(), key=lambda pair: not re.search("gpu|cu", pair[0]))
    for name, requirements in extras:
        with_extra = _Reader(path, text, document, reading).read(name, requirements)
        if any(map(reading.is_framework, with_extra)):
            return with_extra
    return entries


def write(document: Document) -> str:
    from gpuenv.formats import uv_project

    return uv_project.write(document)


class _Reader:
    def __init__(self, path: Path, text: str, document: dict[str, Any], reading: Reading) -> None:
        self.path = path
        self.name = reading.name(path)
        self.document = document
        self.lines = text.split("\n")
        self.entries = Entries()
        self.pip = PipReader(self.entries, path.parent, reading)
        self.places: dict[str, list[int]] = {}  # a line's first word -> the lines that have it
        for number, line in enumerate(self.lines):
            if word := re.match(r"""\s*["']?([\w.-]+)""", line):
                self.places.setdefault(word[1].lower(), []).append(number)

    def extras(self) -> dict[str, list[str]]:
        """Optional dependencies, dependency groups and Poetry's extras."""
        tables = ("project.optional-dependencies", "dependency-groups", "tool.poetry.extras")
        return {
            name: [item for item in self._as(items, list, table) if isinstance(item, str)]
            for table in tables
            for name, items in self._get(table, dict).items()
        }

    def read(self, extra: str, optional: list[str]) -> list[Entry]:
        poetry = dict(self._get("tool.poetry.dependencies", dict))
        python = self._as(poetry.pop("python", ""), str, "Poetry's python")
        self._python(self._get("project.requires-python", str) or self._from_poetry(python))
        for requirement in self._get("project.dependencies", list):
            self._add(requirement)
        if not self._get("project.dependencies", list):
            for name, value in poetry.items():
                for requirement in self._poetry(name, value, name in optional):
                    self._add(requirement)
        if extra:
            self.entries.note(f"# From the optional dependencies {extra!r}:")
        for requirement in optional:
            if requirement not in poetry:
                self._add(requirement)
        for requirement in self._get("tool.uv.constraint-dependencies", list):
            self._add(requirement, constraints=True)
        self._indexes(extra)
        return self.entries.finished()

    def _python(self, specifier: str) -> None:
        if specifier:
            self.entries.add(python_entry(specifier, self.name))

    def _add(self, requirement: Any, *, constraints: bool = False) -> None:
        requirement = self._as(requirement, str, "a dependency").strip()
        name = re.split(r"[^\w.-]", requirement, maxsplit=1)[0]
        where, comment = self.name, ""
        if places := self.places.get(name.lower()):
            number = next((n for n in places[:50] if requirement in self.lines[n]), places[0])
            places.remove(number)
            where = f"{where}:{number + 1}"
            found = re.search(r"""["'},\]]\s*(#[^"']*$|# .*)""", self.lines[number][:MAX_LINE])
            comment = found[1].rstrip() if found else ""
            first = number
            while first and self.lines[first - 1].lstrip().startswith("#"):
                first -= 1
            self.entries.note(*(line.strip() for line in self.lines[first:number]))
        source = self._get("tool.uv.sources", dict).get(name)
        if isinstance(source, dict) and not constraints:
            requirement = address_of(name, source) or requirement
        self.pip.line(requirement, comment, where, self.path.parent, constraints=constraints)

    def _poetry(self, name: str, value: Any, chosen: bool) -> Iterator[str]:
        for choice in value if isinstance(value, list) else [value]:
            table = {"version": choice} if isinstance(choice, str) else self._as(choice, dict, name)
            if table.get("optional") and not chosen:
                continue
            extras = ",".join(map(str, self._as(table.get("extras", []), list, name)))
            named = f"{name}[{extras}]" if extras else name
            versions = self._from_poetry(str(table.get("version", "")))
            markers = [f"({table['markers']})"] if "markers" in table else []
            if "platform" in table:
                markers.append(f'sys_platform == "{table["platform"]}"')
            pythons = re.findall(
                r"([<>=!~]+)([^,]+)", self._from_poetry(str(table.get("python", "")))
            )
            markers += [f'python_version {sign} "{version}"' for sign, version in pythons]
            marker = f" ; {' and '.join(markers)}" if markers else ""
            yield (address_of(named, table) or named + versions) + marker

    def _indexes(self, extra: str) -> None:
        """Each index as a line of pip's. One that serves named packages has their marker."""
        served = self._served(extra)
        for item in self._get("tool.uv.index", list) + self._get("tool.poetry.source", list):
            index = self._as(item, dict, "an index")
            if "url" not in index:
                continue
            address = "".join(str(index["url"]).split())
            option = "--index-url" if index.get("default") else "--extra-index-url"
            option = "--find-links" if index.get("format") == "flat" else option
            # Any other index comes before PyPI for every package that it has.
            is_aside = index.get("explicit") or index.get("priority") in _ASIDE
            users = served.get(str(index.get("name")), {} if index.get("explicit") else {None: []})
            for marker, packages in users.items():
                source = PackageIndex(address, True, tuple(packages) if is_aside else ())
                line = Entry(Kind.OPTION, option, address, self.name, marker=marker)
                self.entries.add(line._replace(source=source if packages or not is_aside else None))

    def _served(self, extra: str) -> dict[str, dict[Marker | None, list[str]]]:
        """For each index's name, the packages that are tied to it, by marker."""
        served: dict[str, dict[Marker | None, list[str]]] = {}
        for table, key in (("tool.uv.sources", "index"), ("tool.poetry.dependencies", "source")):
            for name, value in self._get(table, dict).items():
                for choice in value if isinstance(value, list) else [value]:
                    if not isinstance(choice, dict) or key not in choice:
                        continue
                    if choice.get("extra", choice.get("group", extra)) == extra:
                        marker = self._marker(str(choice.get("marker", "")))
                        users = served.setdefault(str(choice[key]), {})
                        users.setdefault(marker, []).append(canonicalize_name(name))
        return served

    def _marker(self, text: str) -> Marker | None:
        try:
            return Marker(text) if text else None
        except (InvalidMarker, RecursionError) as error:
            raise refusal(self.name, f"{text!r} is not a marker") from error

    def _from_poetry(self, versions: str) -> str:
        return from_poetry(versions, self.name)

    def _get(self, key: str, kind: type[T]) -> T:
        value: Any = self.document
        for part in key.split("."):
            value = self._as(value, dict, key).get(part)
            if value is None:
                return kind()
        return self._as(value, kind, key)

    def _as(self, value: Any, kind: type[T], what: str) -> T:
        if not isinstance(value, kind):
            shape = {"dict": "a table", "list": "an array", "str": "a string"}[kind.__name__]
            raise refusal(self.name, f"{what} must be {shape}")
        return value


def address_of(name: str, table: dict[str, Any]) -> str | None:
    """pip's spelling of a dependency that comes from a repository, an address or a folder."""
    if "git" in table:
        revision = next((f"@{table[k]}" for k in _REVISIONS if k in table), "")
        folder = f"#subdirectory={table['subdirectory']}" if "subdirectory" in table else ""
        address = re.sub(r"^(git@[\w.-]+):", r"ssh://\1/", str(table["git"]))
        return f"{name} @ git+{address}{revision}{folder}"
    if "path" in table:
        editable = "-e " if table.get("develop") or table.get("editable") else ""
        return editable + re.sub(r"^(?![./]|\w:)", "./", str(table["path"]))
    file = table.get("url") or table.get("file")
    return f"{name} @ {file}" if file else None


def from_poetry(versions: str, where: str) -> str:
    """Poetry's `^1.2`, `~1.2`, `1.2.3` and `a || b` in PEP 440."""
    if not versions:
        return ""
    from poetry.core.constraints.version import parse_constraint

    try:
        choices = str(parse_constraint(versions[:MAX_LINE])).lstrip("*").split(" || ")
        ranges = str(either(SpecifierSet(re.sub(r"^(?=\d)", "==", one)) for one in choices))
    except ValueError as error:
        raise refusal(where, f"{versions!r} is not a range of versions") from error
    # A lock records the requirement's text, so a computed bound keeps its shortest form.
    is_computed = re.search(r"\^|~(?!=)", versions)
    return re.sub(r"(<[\d.]+?)(\.0)+(?=,|$)", r"\1", ranges) if is_computed else ranges
