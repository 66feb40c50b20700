"""The package indexes in use, as they turn out to be: dead, refusing, or one flat folder."""

import logging
from collections.abc import Sequence
from functools import cache

import requests
from packaging.utils import canonicalize_name

from gpuenv.errors import OutsideError
from gpuenv.network import pages
from gpuenv.network.http import reaching, shown
from gpuenv.network.pages import Link, Refused, project_page
from gpuenv.network.settings import Settings

log = logging.getLogger(__name__)


class Indexes:
    """Takes addresses as this user reaches them, through any mirror. Each is asked once."""

    def __init__(self, settings: Settings, client: requests.Session) -> None:
        self._settings, self._client = settings, client
        self.links = cache(self._links)
        self._dead: dict[str, bool] = {}
        self._flat_files = cache(self._ask_for_flat_files)

    def sort_out(self, indexes: Sequence[str]) -> tuple[list[str], list[str]]:
        """Those that have project pages, and those that are flat folders. Dead ones are neither."""
        with_pages, flat = [], []
        for index in map(_folder, indexes):
            if self._is_dead(index):
                continue
            if self._flat_files(index):
                flat.append(index)
            else:
                with_pages.append(index)
        return with_pages, flat

    def check_refusal(self, page: str, status: int, reason: str) -> None:
        """Raise unless a 401 or 403, which a resolver took for an absent project, means that."""
        if status == 401 or (self._is_users_own(page) and self.links(page)):
            raise Refused(page, status, reason)

    def _links(self, page: str) -> list[Link]:
        """The files on a project's page, or on a page of links."""
        index, project = _split(page)
        if self._dead.get(shown(index)) or (self._is_extra(index) and self._is_dead(index)):
            return []
        if files := self._flat_files(index):
            return [link for link in files if _project_of(link) == project]
        try:
            return pages.links(self._client, page, strict=self._is_users_own(page))
        except Refused as refusal:
            if refusal.status == 403 and self._only_lacks_projects(index):
                return []
            raise

    def _is_users_own(self, page: str) -> bool:
        return shown(_split(page)[0]) in map(shown, self._settings.index_urls)

    def _only_lacks_projects(self, index: str) -> bool:
        """An extra index that serves its front page has accepted the login."""
        return self._is_extra(index) and self._status(index) == 200

    def _is_extra(self, index: str) -> bool:
        extras = map(shown, self._settings.extra_index_urls)
        return shown(index) in extras and shown(index) != shown(self._settings.index_url)

    def _is_dead(self, index: str) -> bool:
        """As pip does, go on without any index but the main one that does not answer."""
        if shown(index) == shown(self._settings.index_url):
            return False
        if shown(index) not in self._dead:
            self._dead[shown(index)] = self._ask_if_dead(index)
        return self._dead[shown(index)]

    def _ask_if_dead(self, index: str) -> bool:
        page = project_page(index, "pip")
        try:
            status = self._status(page)
        except OutsideError as error:
            cause = str(error).rpartition(": ")[2]
        else:
            if status < 500:
                return False
            cause = f"the server answered {status}"
        log.warning("Warning: going on without the index %s: %s.", shown(index), cause)
        return True

    def _ask_for_flat_files(self, index: str) -> list[Link]:
        """Some mirrors of a vendor's index hold all of its wheels in one folder."""
        if self._settings.unmirrored(shown(index)) == shown(index):
            return []
        if self._status(index) != 200:
            return []
        return [link for link in pages.links(self._client, index) if link.filename.endswith(".whl")]

    def _status(self, url: str) -> int:
        with reaching(url), self._client.get(url, stream=True) as response:
            return response.status_code


def _folder(url: str) -> str:
    return url.rstrip("/") + "/"


def _split(page: str) -> tuple[str, str]:
    """The index and the project of a project's page. A page of links has neither."""
    if not page.endswith("/"):
        return "", ""
    index, _, project = page.rstrip("/").rpartition("/")
    return index + "/", project


def _project_of(link: Link) -> str:
    return canonicalize_name(link.filename.partition("-")[0])
