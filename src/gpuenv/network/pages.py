"""The files that a package index, or a page of links, offers for a project."""

from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import requests
from packaging.utils import canonicalize_name
from pypi_simple import (
    ACCEPT_JSON_PREFERRED,
    ProjectPage,
    UnsupportedContentTypeError,
    UnsupportedRepoVersionError,
)

from gpuenv.errors import OutsideError
from gpuenv.network.http import reaching, shown


class Link(NamedTuple):
    filename: str
    url: str
    sha256: str | None
    yanked: bool = False
    size: int | None = None
    uploaded: str | None = None  # an ISO date


class Refused(OutsideError):
    """An index wants a login, or another one."""

    def __init__(self, page: str, status: int, reason: str) -> None:
        super().__init__(
            f"cannot fetch {shown(page)}: the server answered {status} {reason}. "
            "Check your login for that index."
        )
        self.status = status


def project_page(index_url: str, project: str) -> str:
    return f"{index_url.rstrip('/')}/{canonicalize_name(project)}/"


def filename_of(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def links(client: requests.Session, page: str, *, strict: bool = False) -> list[Link]:
    """Every file on the page. An index that lacks the project has none.

    An index on an object store answers 403 for such a project, as the vendors' do. With `strict`,
    that answer from any other kind of server is a refusal.
    """
    with reaching(page):
        response = client.get(page, headers={"Accept": ACCEPT_JSON_PREFERRED})
        status = response.status_code
        if status == 401 or (status == 403 and strict and not _is_object_store(response)):
            raise Refused(page, status, response.reason)
        if status in (403, 404):
            return []
        response.raise_for_status()
    try:
        files = ProjectPage.from_response(response, "").packages
    except (ValueError, UnsupportedContentTypeError, UnsupportedRepoVersionError):
        raise OutsideError(f"{shown(page)} is not a page of a package index") from None
    return [
        Link(
            filename_of(file.url),
            file.url,
            file.digests.get("sha256"),
            file.is_yanked,
            file.size,
            file.upload_time.date().isoformat() if file.upload_time else None,
        )
        for file in files
    ]


def _is_object_store(response: requests.Response) -> bool:
    return response.headers.get("Server") == "AmazonS3" or "<Code>AccessDenied<" in response.text
