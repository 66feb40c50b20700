"""The releases on the user's package indexes, and the API of each."""

import re
from collections.abc import Sequence
from datetime import date
from functools import cache, lru_cache

from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuenv.errors import OutsideError
from gpuenv.network.download import download
from gpuenv.network.http import redacted_url
from gpuenv.network.pages import Link, project_page
from gpuenv.python_api.api import Api
from gpuenv.python_api.cache import Cache
from gpuenv.python_api.contents import Contents, InMemory, source_files
from gpuenv.python_api.remote import RemoteWheel
from gpuenv.tools.releases import Release, Upload, releases_in, uploads_on
from gpuenv.tools.workspace import Workspace

_OPEN_RELEASES = 150
_PYTHON_3 = re.compile(r"-(?:cp|py)3(\d*)[-.]")


class Catalog:
    """A reader of the packages on the user's indexes. What it reads is cached on disk."""

    def __init__(self, work: Workspace) -> None:
        """Use the workspace's indexes, session and cache."""
        self._work = work
        self.cache = Cache(work.cache("python-api"))
        self._uploads = cache(self._list_uploads)
        self._releases = cache(self._list_releases)
        self._api = lru_cache(_OPEN_RELEASES)(self._open)

    def releases(self, package: str) -> list[Release]:
        """Return a package's stable releases that are not yanked, oldest version first."""
        releases = self._releases(canonicalize_name(package)).values()
        return [each for each in releases if not each.yanked and not each.version.is_prerelease]

    def release_on(self, package: str, day: date) -> Release | None:
        """Return the highest release that was out on a day, or None if none was."""
        out = [each for each in self.releases(package) if each.day and each.day <= day]
        return out[-1] if out else None

    def api(self, package: str, version: Version) -> Api:
        """Return the API of a release, from a wheel or else from its source archive.

        Raise OutsideError if no index has the release.
        """
        return self._api(canonicalize_name(package), version)

    def _list_uploads(self, package: str) -> dict[str, tuple[Upload, str]]:
        """Return a package's files by name, each with the first index page that lists it."""
        found: dict[str, tuple[Upload, str]] = {}
        for index in self._work.settings.index_urls:
            page = project_page(index, package)
            for upload in uploads_on(page, self._work, fresh=False):
                found.setdefault(upload.filename, (upload, page))
        return found

    def _list_releases(self, package: str) -> dict[Version, Release]:
        """Return all of a package's releases by version, oldest first."""
        uploads = [upload for upload, _ in self._uploads(package).values()]
        return {release.version: release for release in releases_in(package, uploads)}

    def _open(self, package: str, version: Version) -> Api:
        """Choose the file that stands for a release, and open it."""
        releases = self._releases(package)
        release = releases.get(version) or releases.get(Version(version.public))
        if release is None:
            raise OutsideError(f"no package index in use has {package} {version}")
        if release.wheels:
            filename = _typical_wheel(release.wheels)
        else:
            filename = next(
                name
                for name, (upload, _) in self._uploads(package).items()
                if any(each.version == release.version for each in releases_in(package, [upload]))
            )
        page = self._uploads(package)[filename][1]
        return Api(self._contents(page, filename), self.cache)

    def _contents(self, page: str, filename: str) -> Contents:
        """Open one of the files that an index page lists."""

        @cache
        def link() -> Link:
            """Fetch the page, and return the file's link."""
            for listed in self._work.indexes.links(page):
                if listed.filename == filename:
                    return listed
            raise OutsideError(f"{redacted_url(page)} no longer lists {filename}")

        def unpacked() -> dict[str, str]:
            """Download the source archive, and return its texts."""
            with self._work.scratch() as folder:
                path = folder / "source"
                download(self._work.pip_client, link().url, path, link().sha256, lambda *_: None)
                return source_files(path)

        key = f"{redacted_url(page)} {filename}"
        if filename.endswith(".whl"):
            # A file in a folder can be rebuilt under the same name.
            kept = Cache() if page.startswith("file:") else self.cache
            return RemoteWheel(key, link, self._work.pip_client, kept)
        return InMemory(self.cache.remembered(f"source-2 {key}", unpacked))


def _typical_wheel(wheels: Sequence[str]) -> str:
    """Return the wheel that stands for a release: for Linux on x86-64, and a Python in the middle.

    The wheel for the newest Python is sometimes built against other versions than the rest.
    """
    best = max(map(_preference, wheels))
    alike = sorted((wheel for wheel in wheels if _preference(wheel) == best), key=_by_python)
    return alike[len(alike) // 2]


def _preference(wheel: str) -> tuple[bool, bool, bool]:
    """Return whether a wheel is for Linux on x86-64, for any platform, and for Python 3."""
    is_for_linux = "linux" in wheel and "x86_64" in wheel and "musl" not in wheel
    return is_for_linux, wheel.endswith("-any.whl"), bool(_PYTHON_3.search(wheel))


def _by_python(wheel: str) -> tuple[int, str]:
    """Return a sort key under which the wheel for the newest Python is last."""
    python = _PYTHON_3.search(wheel)
    return int(python[1] or 0) if python else 0, wheel
