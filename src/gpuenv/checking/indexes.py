"""Which of a vendor's builds an index's address stands for, at the vendor or on a mirror."""

import re
from urllib.parse import unquote

_BUILD_FOLDER = re.compile(r"/(cu\d{2,3}|cpu|rocm[\d.]+)(?:/(?:torch_\w+\.html|simple/?)?)?$")
_PAGE_OF_BUILDS = re.compile(r"/(torch_\w+|stable|jax_(cuda_)?releases)\.html$")


def suffix_of(address: str) -> str | None:
    """Such as "+cu118" or "+cpu"."""
    found = _BUILD_FOLDER.search(unquote(address))
    return f"+{found[1]}" if found else None


def is_vendors(address: str) -> bool:
    """Whether an index is there for a framework's builds."""
    return bool(suffix_of(address) or _PAGE_OF_BUILDS.search(address))
