"""What a project's file holds beside its GPU stack, for the target and after repair."""

from collections.abc import Mapping
from typing import NamedTuple

from gpuenv.formats.entry import Entry, Kind
from gpuenv.index.records import EMPTY
from gpuenv.model.requirement import CondaSpec
from gpuenv.projects.project import Project
from gpuenv.projects.repair import repair
from gpuenv.rules.verdict import Verdict


class Carried(NamedTuple):
    conda: tuple[CondaSpec, ...] = ()
    channels: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    index_lines: tuple[tuple[str, str], ...] = ()  # pip's options and their values
    direct: tuple[Entry, ...] = ()  # local, editable and version-controlled packages
    variables: Mapping[str, str] = EMPTY


def carried(project: Project | None, solved: Verdict) -> Carried:
    own = repair(project, solved).own if project else []

    def of(kind: Kind) -> list[Entry]:
        return [entry for entry in own if entry.kind is kind]

    options = (entry for entry in of(Kind.OPTION) if entry.name != "--constraint")
    return Carried(
        tuple(entry.spec._replace(text=entry.text) for entry in of(Kind.CONDA)),
        tuple(entry.text for entry in of(Kind.CHANNEL)),
        tuple(entry.text for entry in of(Kind.PIP)),
        tuple(entry.text for entry in of(Kind.CONSTRAINT)),
        tuple((entry.name, str(entry.path or entry.text)) for entry in options),
        tuple(of(Kind.DIRECT)),
        {entry.name: entry.text for entry in of(Kind.VARIABLE)},
    )
