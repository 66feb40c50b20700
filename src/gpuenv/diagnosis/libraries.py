"""Which CUDA or cuDNN a library's file is part of, and which package installs it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gpuenv.index.load import Index, per_index
from gpuenv.index.records import TITLES, Library
from gpuenv.model.manifest import Manifest
from gpuenv.model.requirement import name_of
from gpuenv.numbers import begins, num
from gpuenv.rules.libraries import file_name

_CUDNN_FILE = re.compile(r"(?:lib)?cudnn\w*?(?:\.so\.|64_)(\d+)", re.IGNORECASE)
_STEM = re.compile(r"(?:lib)?([a-z]+?)(?:lt)?(?:\.so|64_|-builtins)")
_WHEEL_WORDS = {"cudart": "runtime"}
_LAST_CUDATOOLKIT = 11


class Supplier(NamedTuple):
    """The releases of one library that have a certain file."""

    name: str  # cuda or cudnn
    versions: tuple[str, ...]  # CUDA's series, oldest first, or cuDNN's major
    file: str

    def __str__(self) -> str:
        span = dict.fromkeys((self.versions[0], self.versions[-1]))
        return f"{TITLES[self.name]} {' to '.join(span)}"

    @property
    def common(self) -> str:
        """As --cuda takes it: the one series, or the major of the newest."""
        return self.versions[0] if len(self.versions) == 1 else str(num(self.versions[-1])[0])

    def asked_in(self, manifest: Manifest) -> Manifest:
        if self.name == "cuda":
            return manifest._replace(cuda=self.common)
        return manifest._replace(cudnn=self.common)

    def is_met_by(self, library: Library) -> bool:
        number = library.cuda_min if library.name == "cuda" else library.version
        return library.name == self.name and any(begins(number, one) for one in self.versions)


def toolkits_with(files: Iterable[str], index: Index) -> tuple[str, ...]:
    """The CUDA series that have all of these files. Files of no toolkit are passed over."""
    owners = _owners(index)
    known = [owners[name] for name in files if name in owners]
    return tuple(cuda for cuda in index.toolkits if known and all(cuda in k for k in known))


def supplier_of(file: str, index: Index) -> Supplier | None:
    if cudnn := _CUDNN_FILE.match(file):
        return Supplier("cudnn", (cudnn[1],), file)
    toolkits = toolkits_with([file], index)
    return Supplier("cuda", toolkits, file) if toolkits else None


def packages_with(supplier: Supplier, index: Index) -> list[str]:
    """How to ask conda-forge and pip for the file, where they have it."""
    if supplier.name == "cudnn":
        conda, word = f"cudnn={supplier.common}", "cudnn"
    else:
        is_whole = num(supplier.common)[0] <= _LAST_CUDATOOLKIT
        conda = f"{'cudatoolkit' if is_whole else 'cuda-libraries'}={supplier.common}"
        stem = _STEM.match(supplier.file.lower())
        word = _WHEEL_WORDS.get(stem[1], stem[1]) if stem else supplier.file
    copies = [copy for copy in index.libraries(supplier.name) if supplier.is_met_by(copy)]
    copies.sort(key=lambda copy: num(copy.cuda_min), reverse=True)
    found = []
    if any(copy.provider == "conda" for copy in copies):
        found.append(f"conda's {conda}")
    wheels: list[str] = []
    for copy in copies:
        if copy.provider == "pip":
            wheels += (name_of(spec) for spec in copy.specs if word in spec)
    if wheels and supplier.name == "cudnn":
        # There is a wheel for each major of CUDA, and the file's name does not tell which.
        names = sorted(set(wheels))
        found.append(f"version {supplier.common} of pip's {' or '.join(names)}")
    elif wheels:
        found.append(f"pip's {wheels[0]}")
    return found


@per_index
def _owners(index: Index) -> dict[str, set[str]]:
    owners: dict[str, set[str]] = {}
    for toolkit in index.toolkits.values():
        for stem in toolkit.sonames:
            for os in ("linux", "windows"):
                owners.setdefault(file_name(toolkit, stem, os), set()).add(toolkit.cuda)
    return owners
