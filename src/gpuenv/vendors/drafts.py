"""Records for listed builds that the index lacks. A file's name does not tell what is in it."""

from collections.abc import Sequence
from urllib.parse import quote

from gpuenv.index.load import Index
from gpuenv.index.ranges import version
from gpuenv.index.records import Build
from gpuenv.numbers import num
from gpuenv.vendors.listing import Offer
from gpuenv.vendors.shelves import PYPI, Shelf


def framework_build(
    offer: Offer, shelf: Shelf, known: Sequence[Build], index: Index
) -> Build | None:
    """It is taken to be compiled as the vendor's nearest build for its platform was."""
    model = _nearest(offer, shelf.cuda, known)
    if not model:
        return None
    release = offer.version.public
    same_release = [build for build in known if build.release == release]
    build = model._replace(
        version=str(offer.version),
        release=release,
        cuda=shelf.cuda,
        pythons=offer.pythons_beside(model),
        glibc=max(model.glibc or "", offer.glibc or "", key=num) or None,
        date=next((build.date for build in same_release if build.date), None),
        confirmed=True,
        evidence="documented",
        source=f"{listed_on(shelf)}; the rest is assumed from {model} for CUDA {model.cuda}",
    )
    if (model.release, model.cuda) != (release, shelf.cuda):
        targets = index.toolkits[shelf.cuda].targets
        build = build._replace(
            sass=tuple(target for target in model.sass if target.rstrip("af") in targets),
            cudnn=model.cudnn and model.cudnn.partition(".")[0],
            nccl=None,
            requires=(),
        )
    if offer.version.local or (model.index_url and model.version == model.release):
        page = model.find_links if same_release else None
        return build._replace(index_url=None if page else shelf.address, find_links=page, url=None)
    return at_its_address(build, offer, shelf)


def companion_build(name: str, offer: Offer, shelf: Shelf, partner: Build, needs: str) -> Build:
    """It comes from where its framework's build does."""
    spelled, release = str(offer.version), offer.version.public
    build = Build(name, name, spelled, release, offer.os, offer.arch, partner.cuda)._replace(
        pythons=offer.pythons_beside(partner),
        cuda_from="none",
        cudnn_from="none",
        nccl_from="none",
        requires=(needs,),
        date=offer.newest.uploaded or partner.date,
        source=listed_on(shelf),
    )
    if shelf == PYPI:
        return build
    if not offer.version.local:
        return at_its_address(build, offer, shelf)
    if partner.find_links:
        return build._replace(find_links=partner.find_links)
    return build._replace(index_url=shelf.address)


def at_its_address(build: Build, offer: Offer, shelf: Shelf) -> Build:
    """Without a suffix, only its address tells a wheel from PyPI's of the same version."""
    name, pythons = max(offer.by_file_name().items(), key=lambda item: len(item[1]))
    url = f"{shelf.address.rstrip('/')}/{quote(name, safe='{}')}"
    return build._replace(index_url=None, find_links=None, url=url, pythons=pythons)


def listed_on(shelf: Shelf) -> str:
    return f"listed on {shelf.address or 'PyPI'}"


def _nearest(offer: Offer, cuda: str, known: Sequence[Build]) -> Build | None:
    """Of the same CUDA, or else of its major. Among those, the latest release up to its own."""
    release = version(offer.version.public)
    alike = [
        build
        for build in known
        if (build.os, build.arch) == (offer.os, offer.arch)
        and not build.on_pypi
        and num(build.cuda)[0] == num(cuda)[0]
        and version(build.release) <= release
    ]

    def nearness(build: Build) -> tuple[object, ...]:
        apart = abs(num(build.cuda)[1] - num(cuda)[1])
        return build.cuda == cuda, version(build.release), -apart

    return max(alike, key=nearness, default=None)
