"""Notes on what a project's file needs, loses or keeps. None of them changes a status."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gpuenv.formats.entry import Entry, Kind
from gpuenv.index.extensions import extension_in
from gpuenv.index.load import Index
from gpuenv.model.issue import NOTE, Issue, reported
from gpuenv.model.manifest import Manifest
from gpuenv.model.solution import Solution
from gpuenv.projects.lines import meaning
from gpuenv.specs import cuda_in
from gpuenv.text import few, one_line, public


def note(text: str, code: str = "project") -> Issue:
    return reported(code, NOTE, one_line(text))


def about_commands(path: Path) -> Issue:
    name = path.name or "the repository"
    return note(f"A suggested command reads {name} again, and keeps the rest of it.")


def about_extensions(entries: Sequence[Entry], flags: Manifest, index: Index) -> Iterator[Issue]:
    by_pip = (entry for entry in entries if entry.kind in (Kind.PIP, Kind.DIRECT))
    names = list(filter(None, (extension_in(entry.text, index) for entry in by_pip)))
    if names and not flags.build_tools:
        yield note(
            f"Installing {few(names)} from source compiles CUDA code. `gpuenv solve --build-tools` "
            "adds the matching nvcc and host compiler.",
            "build-tools",
        )


def about_compiler(entries: Sequence[Entry], flags: Manifest, index: Index) -> Iterator[Issue]:
    names = [e.name for e in entries if e.kind is Kind.CONDA and meaning(e, index).compiles]
    if names and not flags.build_tools:
        yield note(
            f"The file got nvcc from {few(names)}, which is removed. --build-tools adds the nvcc "
            "that suits the solved stack.",
            "build-tools",
        )


def about_other_cudas(entries: Sequence[Entry], solution: Solution) -> Iterator[Issue]:
    toolkit = solution.library("cuda")
    cuda = toolkit.cuda_min if toolkit else solution.builds[0].cuda
    if others := [entry.line for entry in entries if cuda_in(entry.text) not in (None, cuda)]:
        yield note(
            f"The stack has CUDA {cuda}, and these lines name another, so change them by hand: "
            f"{few(others)}.",
            "conflict",
        )


def about_secrets(entries: Sequence[Entry]) -> Iterator[Issue]:
    if places := [entry.where for entry in entries if public(entry.text) != entry.text]:
        yield note(
            f"The password or token in {few(places)} is not written out. Keep it in .netrc, "
            "or as ${VARIABLE} in the address."
        )
