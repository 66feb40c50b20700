"""What a wheel says of itself. Reading it takes the zip's directory and a few small files."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from email.message import Message
from email.parser import HeaderParser
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gpuenv.measure.profiles import PACKAGE_PROFILES, PROFILES, Profile

MOST_TEXT = 4 << 20

_BINARY = re.compile(r"\.(so(\.[\d.]+)?|dll|pyd)$", re.IGNORECASE)
_TELLING = re.compile(r"(?im)^.*(?:cuda|cudnn|nccl|nvcc).*$")
_EXTRA = re.compile(r"""(?: and )?extra == "([^"]+)"(?: and )?""")


class Outline(NamedTuple):
    requires: tuple[str, ...]  # as its metadata has them
    texts: Mapping[str, str]  # the lines about CUDA of each file that a Profile names
    binaries: Mapping[str, int]  # unpacked sizes
    requires_python: str = ""

    def facts(self, profile: Profile) -> dict[str, str]:
        found: dict[str, str] = {}
        for ending, patterns in profile.facts.items():
            text = "\n".join(text for name, text in self.texts.items() if name.endswith(ending))
            for fact, pattern in patterns.items():
                if match := re.search(pattern, text):
                    found.setdefault(fact, ".".join(filter(None, match.groups())))
        return found

    def requirements(self) -> Iterator[tuple[str | None, Requirement]]:
        """Each requirement that parses, with its extra moved out of its marker."""
        for line in self.requires:
            try:
                requirement = Requirement(line)
                extra = _EXTRA.search(str(requirement.marker))
                if extra:
                    requirement = Requirement(_EXTRA.sub("", str(requirement)).rstrip("; "))
            except (InvalidRequirement, RecursionError):
                continue
            requirement.name = canonicalize_name(requirement.name)
            yield extra and canonicalize_name(extra[1]), requirement


def read_outline(wheel: zipfile.ZipFile) -> Outline:
    members = wheel.infolist()

    def text(member: zipfile.ZipInfo) -> str:
        with wheel.open(member) as file:
            return file.read(MOST_TEXT).decode(errors="replace").replace("\r", "")

    metadata = Message()
    for member in members:
        if re.fullmatch(r"[^/]+\.dist-info/METADATA", member.filename):
            metadata = HeaderParser().parsestr(text(member))
            break
    texts = {}
    profiles = (*PROFILES.values(), *PACKAGE_PROFILES.values())
    for ending in (ending for profile in profiles for ending in profile.facts):
        # TensorFlow holds many copies of a header, beside small wrappers of the same name.
        if copies := [member for member in members if member.filename.endswith(ending)]:
            member = max(copies, key=lambda copy: copy.file_size)
            texts[member.filename] = "\n".join(_TELLING.findall(text(member)))
    sizes = {m.filename: m.file_size for m in members if _BINARY.search(m.filename)}
    requires = tuple(" ".join(str(line).split()) for line in metadata.get_all("Requires-Dist", []))
    return Outline(requires, texts, sizes, str(metadata.get("Requires-Python", "")))
