"""Reading what a Dockerfile installs with pip and conda, and the variables that it sets."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpuenv.formats.entry import Entries, Entry, Kind, refusal
from gpuenv.formats.requirements import PipReader, conda_entry

_PIP = re.compile(r"pip[\d.]*")
_CONDA = re.compile("conda|mamba|micromamba")
# Options that take a value. Of the others, none says what is installed.
_PIP_KEPT = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "-e", "--editable")
_PIP_FILES = ("-r", "--requirement", "-c", "--constraint")
_PIP_SKIPPED = ("-t", "--target", "--prefix", "--timeout", "--retries", "--trusted-host", "--proxy")
_CONDA_SKIPPED = ("-n", "--name", "-p", "--prefix", "-f", "--file", "--solver")


def read(path: Path, text: str) -> list[Entry]:
    entries = Entries()
    pip = PipReader(entries, path.parent)
    for number, instruction, arguments in _instructions(text):
        where = f"{path.name}:{number}"
        if instruction == "ENV":
            for name in re.findall(r"(?:^|\s)(\w+)=", arguments) or arguments.split()[:1]:
                _add_variable(entries, name, _words(arguments, where), where)
        elif instruction == "RUN" and not arguments.startswith("["):
            for command in _commands(_words(arguments, where)):
                if (words := _installed_by(_PIP, command)) is not None:
                    _add_pip(pip, words, where)
                elif (words := _installed_by(_CONDA, command)) is not None:
                    _add_conda(entries, words, where)
    return entries.finished()


def _instructions(text: str) -> Iterator[tuple[int, str, str]]:
    """Each with the number of its first line. Comments can stand inside one."""
    parts: list[str] = []
    first = 0
    for number, line in enumerate([*text.split("\n"), "END"], 1):
        if line.strip()[:1] in ("", "#"):
            continue
        first = first if parts else number
        parts.append(line.strip().removesuffix("\\"))
        if not line.rstrip().endswith("\\"):
            instruction, _, arguments = " ".join(parts).expandtabs().partition(" ")
            yield first, instruction.upper(), arguments.strip()
            parts = []


def _words(arguments: str, where: str) -> list[str]:
    lexer = shlex.shlex(arguments, posix=True, punctuation_chars="&|;")
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError as error:
        raise refusal(where, f"cannot read the command: {error}") from error


def _commands(words: Sequence[str]) -> Iterator[list[str]]:
    command: list[str] = []
    for word in (*words, ";"):
        if word.strip("&|;"):
            command.append(word)
        else:
            yield command
            command = []


def _installed_by(program: re.Pattern[str], command: Sequence[str]) -> Sequence[str] | None:
    """The words after `install`, if the command is this installer's."""
    for place, word in enumerate(command):
        if word in ("install", "create"):
            names = (earlier.rpartition("/")[2] for earlier in command[:place])
            return command[place + 1 :] if any(map(program.fullmatch, names)) else None
    return None


def _arguments(words: Sequence[str], with_value: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each option with its value, and each package after an empty option."""
    rest = iter(words)
    for word in rest:
        option, _, value = word.partition("=")
        if option in with_value:
            yield option, value or next(rest, "")
        elif not re.match(r"-|\d?[<>]", word):
            yield "", word


def _add_pip(pip: PipReader, words: Sequence[str], where: str) -> None:
    """What only the build can tell, such as a variable or a file in the image, is passed over."""
    for option, value in _arguments(words, (*_PIP_KEPT, *_PIP_FILES, *_PIP_SKIPPED)):
        in_project = not value.startswith("/") and (pip.folder / value[:200]).is_file()
        if option in _PIP_SKIPPED or (option in _PIP_FILES and not in_project):
            continue
        if "$" not in value or "://" in value:
            pip.line(f"{option} {value}", "", where, pip.folder)


def _add_conda(entries: Entries, words: Sequence[str], where: str) -> None:
    for option, value in _arguments(words, ("-c", "--channel", *_CONDA_SKIPPED)):
        if option in _CONDA_SKIPPED or "$" in value:
            continue
        channel = Entry(Kind.CHANNEL, text=value, where=where)
        entries.add(channel if option else conda_entry(value, where))


def _add_variable(entries: Entries, name: str, words: Sequence[str], where: str) -> None:
    """PATH and the container runtime's variables mean nothing outside the image."""
    given = (word.partition("=")[2] for word in words if word.startswith(f"{name}="))
    if name != "PATH" and not name.startswith("NVIDIA_"):
        entries.add(Entry(Kind.VARIABLE, name, next(given, " ".join(words[1:])), where))
