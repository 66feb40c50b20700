"""Reading setup.cfg, and what setuptools' arguments ask for, wherever they are written."""

import configparser
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gpuenv.formats.entry import Entries, Entry, Reading, python_entry, refusal
from gpuenv.formats.requirements import PipReader


class Line(NamedTuple):
    number: int
    text: str


def read(path: Path, text: str, reading: Reading) -> list[Entry]:
    parser = configparser.ConfigParser(
        interpolation=None, strict=False, inline_comment_prefixes=["#"]
    )
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise refusal(reading.name(path), f"not a valid setup.cfg: {error}") from error
    numbers = {line.split(" = ")[-1].strip(): n for n, line in enumerate(text.split("\n"), 1)}

    def lines(section: str, option: str) -> list[Line]:
        values = parser.get(section, option, fallback="").split("\n")
        return [Line(numbers.get(one, 1), re.sub(r"^file:", "-r ", one)) for one in values if one]

    section = "options.extras_require"
    names = parser.options(section) if parser.has_section(section) else []
    extras = {name: lines(section, name) for name in names}
    pythons = next(iter(lines("options", "python_requires")), None)
    return entries_of_setup(path, pythons, lines("options", "install_requires"), extras, reading)


def entries_of_setup(
    path: Path,
    pythons: Line | None,
    required: Sequence[Line],
    extras: Mapping[str, Sequence[Line]],
    reading: Reading,
) -> list[Entry]:
    """What is required. If no framework is among that, also an extra that has one."""
    name = reading.name(path)

    def entries(lines: Sequence[Line]) -> list[Entry]:
        pip = PipReader(Entries(), path.parent, reading)
        if pythons:
            with reading.line():
                pip.entries.add(python_entry(pythons.text, f"{name}:{pythons.number}"))
        for number, text in lines:
            if words := re.sub(r"(^|\s)#.*", "", text).strip():
                with reading.line():
                    pip.line(words, "", f"{name}:{number}", path.parent)
        return pip.entries.finished()

    alone = entries(required)
    if any(map(reading.is_framework, alone)):
        return alone
    for extra in sorted(extras, key=lambda extra: not re.search("gpu|cu", extra)):
        with_extra = entries([*required, *extras[extra]])
        if any(map(reading.is_framework, with_extra)) and not re.search("dev|test|doc|all", extra):
            return with_extra
    return alone
