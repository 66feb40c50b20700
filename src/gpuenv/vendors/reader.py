"""Reading vendors' shelves, over the network or from a saved copy."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from remotezip import RemoteZip, RemoteZipError

from gpuenv.errors import OutsideError
from gpuenv.network.folders import path_of
from gpuenv.network.http import origin, reaching, session, shown
from gpuenv.network.indexes import Indexes
from gpuenv.network.pages import Link, project_page
from gpuenv.network.parallel import in_parallel
from gpuenv.network.settings import Settings
from gpuenv.vendors.shelves import PYPI, Shelf

_METADATA_LIMIT = 2**20


class Reader:
    """Goes through the user's mirrors. What it cannot read is a note, and counts as empty."""

    def __init__(self, settings: Settings, *, pypi_only: bool = False) -> None:
        self._pypi_only = pypi_only
        self.notes: list[str] = []
        self._settings, self._client = settings, session(settings)
        self._indexes = Indexes(settings, self._client)
        self._failed: dict[tuple[str, str], str] = {}  # why, by server

    def links(self, shelves: Sequence[Shelf], package: str) -> dict[Shelf, list[Link]]:
        # One page of each server comes first, so that a dead one is waited for only once.
        for shelf in {origin(shelf.address): shelf for shelf in reversed(shelves)}.values():
            self._links(shelf, package)
        found = in_parallel(lambda shelf: self._links(shelf, package), shelves)
        return dict(zip(shelves, found, strict=True))

    def new_address(self, shelf: Shelf, package: str) -> str | None:
        """Where the vendor says that a shelf has gone for good."""
        page = self._settings.mirrored(_page_of(shelf, package))
        try:
            with reaching(page), self._client.get(page, stream=True) as response:
                hops, final = response.history, shown(response.url)
        except OutsideError:
            return None
        if not hops or not all(hop.is_permanent_redirect for hop in hops):
            return None
        public = self._settings.unmirrored(final)
        left_the_mirror = page != _page_of(shelf, package) and public == final
        if left_the_mirror or (page.startswith("https:") and not final.startswith("https:")):
            return None
        if not shelf.is_page:
            public, _, project = public.rstrip("/").rpartition("/")
            if project != canonicalize_name(package):
                return None
        return public if public != shelf.address.rstrip("/") else None

    def requirement(self, wheel: Link, name: str) -> str | None:
        """What a wheel asks of one package, without the build's suffix."""
        try:
            for text in self._requires(wheel):
                found = Requirement(text)
                if canonicalize_name(found.name) == name:
                    clauses = sorted(str(clause).partition("+")[0] for clause in found.specifier)
                    return name + ",".join(clauses)
        except (OutsideError, RemoteZipError, zipfile.BadZipFile, zlib.error, InvalidRequirement):
            pass
        return None

    def _requires(self, wheel: Link) -> list[str]:
        url = self._settings.mirrored(wheel.url)
        with reaching(url), self._open(url) as archive:
            for name in archive.namelist():
                if name.endswith(".dist-info/METADATA") and name.count("/") == 1:
                    text = archive.open(name).read(_METADATA_LIMIT)
                    return BytesHeaderParser().parsebytes(text).get_all("Requires-Dist", [])
        return []

    def _open(self, url: str) -> zipfile.ZipFile:
        if url.startswith("file:"):
            try:
                return zipfile.ZipFile(path_of(url))
            except OSError as error:
                raise OutsideError(f"cannot read {shown(url)}") from error
        archive: zipfile.ZipFile = RemoteZip(url, session=self._client)
        return archive

    def _links(self, shelf: Shelf, package: str) -> list[Link]:
        links = []
        for page in self._pages(shelf, package):
            if origin(page) in self._failed:
                continue
            try:
                links += self._indexes.links(page)
            except OutsideError as error:
                if self._failed.setdefault(origin(page), page) == page:
                    self.notes.append(f"{error}".rstrip(".") + ", so its builds stay as they were")
        return links

    def _pages(self, shelf: Shelf, package: str) -> list[str]:
        if shelf == PYPI:
            return [project_page(url, package) for url in self._settings.index_urls]
        return [] if self._pypi_only else [self._settings.mirrored(_page_of(shelf, package))]


class SavedReader(Reader):
    """Reads vendors from copies of their pages, and contacts none of them.

    `folders` has the copy of each address. A project's page is FOLDER/.../PROJECT/index.html, or
    is one level down, under `simple`. PyPI's files still come from the user's index.
    """

    def __init__(self, settings: Settings, folders: Mapping[str, Path]) -> None:
        copies = {url.rstrip("/"): folder.absolute().as_uri() for url, folder in folders.items()}
        super().__init__(replace(settings, vendor_mirrors=copies))

    def new_address(self, shelf: Shelf, package: str) -> str | None:
        return None

    def _requires(self, wheel: Link) -> list[str]:
        on_pypi = self._links(PYPI, wheel.filename.partition("-")[0])
        return super()._requires(wheel) if wheel in on_pypi else []

    def _pages(self, shelf: Shelf, package: str) -> list[str]:
        pages = super()._pages(shelf, package)
        if shelf == PYPI:
            return pages
        below = shelf._replace(address=shelf.address.rstrip("/") + "/simple")
        pages += super()._pages(below, package)
        return [page for page in pages if page.startswith("file:")]


def _page_of(shelf: Shelf, package: str) -> str:
    return shelf.address if shelf.is_page else project_page(shelf.address, package)
