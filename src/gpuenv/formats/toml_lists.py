"""Reading Pipfile and pixi.toml, whose tables give each package's versions under its name."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpuenv.formats.entry import Entries, Entry, Kind, Reading, python_entry, refusal
from gpuenv.formats.pyproject import address_of, parse_toml
from gpuenv.formats.requirements import PipReader, conda_entry

_PYPI = re.compile(r"https?://pypi\.(python\.)?org/")


def read(path: Path, text: str, reading: Reading) -> list[Entry]:
    document = parse_toml(path, text)
    reader = _Reader(path, text, reading)
    try:
        if path.name.lower() == "pipfile":
            reader.pipfile(document)
        else:
            reader.pixi(document.get("tool", {}).get("pixi", document))
    except (AttributeError, TypeError, KeyError) as error:
        raise refusal(reading.name(path), "a table or a value has the wrong shape") from error
    return reader.entries.finished()


class _Reader:
    def __init__(self, path: Path, text: str, reading: Reading) -> None:
        self.name, self.reading = reading.name(path), reading
        self.entries = Entries()
        self.pip = PipReader(self.entries, path.parent, reading)
        self.numbers: dict[str, int] = {}  # a key -> the first line that has it
        for number, line in enumerate(text.split("\n"), 1):
            self.numbers.setdefault(line.partition("=")[0].strip("\"' \t"), number)

    def pipfile(self, document: dict[str, Any]) -> None:
        for key in ("python_version", "python_full_version"):
            if version := document.get("requires", {}).get(key):
                self.entries.add(python_entry(f"=={version}.*", self._where(key)))
        for place, source in enumerate(document.get("source", [])):
            if not _PYPI.match(source["url"]):
                option = "--extra-index-url" if place else "--index-url"
                self._line(f"{option} {source['url']}", "url")
        self._for_pip(document.get("packages", {}))

    def pixi(self, document: dict[str, Any]) -> None:
        """The default environment, with a feature for the GPU if that has no framework."""
        workspace = document.get("workspace") or document.get("project", {})
        for channel in workspace.get("channels", []):
            name = channel if isinstance(channel, str) else channel["channel"]
            self.entries.add(Entry(Kind.CHANNEL, text=str(name), where=self._where("channels")))
        self._feature(document)
        for name, feature in document.get("feature", {}).items():
            if re.search("gpu|cuda", name) and not any(
                map(self.reading.is_framework, self.entries)
            ):
                self._feature(feature)

    def _feature(self, feature: dict[str, Any]) -> None:
        for table in (feature, feature.get("target", {}).get("linux-64", {})):
            for name, value in table.get("dependencies", {}).items():
                with self.reading.line():
                    self.entries.add(conda_entry(_match_spec(name, value), self._where(name)))
            self._for_pip(table.get("pypi-dependencies", {}))

    def _for_pip(self, table: dict[str, Any]) -> None:
        for name, value in table.items():
            options = {"version": value} if isinstance(value, str) else dict(value)
            if "://" in options.get("index", ""):
                self._line(f"--extra-index-url {options['index']}", name)
            extras = ",".join(options.get("extras", []))
            named = f"{name}[{extras}]" if extras else name
            versions = re.sub(r"^(?=\d)", "==", options.get("version", "").removeprefix("*"))
            line = address_of(named, options) or named + versions
            self._line(" ; ".join([line, *_marker(options)]), name)

    def _line(self, line: str, key: str) -> None:
        with self.reading.line():
            self.pip.line(line, "", self._where(key), self.pip.folder)

    def _where(self, key: str) -> str:
        return f"{self.name}:{self.numbers[key]}" if key in self.numbers else self.name


def _match_spec(name: str, value: Any) -> str:
    options = {"version": value} if isinstance(value, str) else value
    channel = f"{options['channel']}::" if "channel" in options else ""
    rest = f"{options.get('version', '*')} {options.get('build', '')}".strip()
    return f"{channel}{name} {'' if rest == '*' else rest}".strip()


def _marker(options: dict[str, Any]) -> Iterator[str]:
    keys = ("sys_platform", "platform_system", "platform_machine", "python_version", "os_name")
    conditions = [f"{key} {options[key]}" for key in keys if key in options]
    conditions += [f"({options['markers']})"] if "markers" in options else []
    if conditions:
        yield " and ".join(conditions)
