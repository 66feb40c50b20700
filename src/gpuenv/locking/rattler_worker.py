"""py-rattler in a process of its own: a job as JSON on standard input, the answer on the output.

Its threads can abort the interpreter at exit, and it cannot be interrupted. Here it ends with
os._exit, or is killed. It touches no network, and uses only what 0.26 to 0.30 have in common.
"""

import asyncio
import json
import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

import rattler
from rattler.exceptions import InvalidMatchSpecError, SolverError

Job = dict[str, Any]

_build: Any = getattr(rattler, "BuildString", str)  # plain text in 0.26


async def solve(job: Job) -> Any:
    sources = [
        rattler.SparseRepoData(rattler.Channel(channel), subdir, path)
        for channel, subdir, path in job["repodata"]
    ]
    preferred = [
        record
        for name, url in job["prefer"]
        for source in sources
        for record in source.load_records(rattler.PackageName(name))
        if record.url == url
    ]
    virtual = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), _build(build)
        )
        for name, version, build in job["virtual"]
    ]
    attempt = partial(
        rattler.solve_with_sparse_repodata,
        [rattler.MatchSpec(spec) for spec in job["specs"]],
        sources,
        locked_packages=preferred,
        virtual_packages=virtual,
        constraints=[rattler.MatchSpec(spec) for spec in job["constraints"]],
    )
    try:
        records = await attempt(channel_priority=rattler.ChannelPriority.Strict)
    except SolverError:  # like conda, take from a later channel what the first has no fit for
        records = await attempt(channel_priority=rattler.ChannelPriority.Disabled)
    order = [record.name for record in rattler.PackageRecord.sort_topologically([*records])]
    return [
        {
            "name": record.name.normalized,
            "version": str(record.version),
            "url": record.url,
            "sha256": record.sha256 and record.sha256.hex(),
            "md5": record.md5 and record.md5.hex(),
            "depends": record.depends,
        }
        for record in sorted(records, key=lambda record: order.index(record.name))
    ]


async def link(job: Job) -> None:
    records = [_record(package) for package in job["packages"]]
    await rattler.install(
        records,
        job["prefix"],
        cache_dir=Path(job["cache"]),
        execute_link_scripts=True,
        show_progress=False,
        client=rattler.Client(),
    )


def _record(package: Job) -> rattler.RepoDataRecord:
    path = Path(package["path"])
    channel, subdir, _ = package["url"].rsplit("/", 2)
    build = path.name.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]
    number = build.rpartition("_")[2]
    uses_python = any(spec.split()[0] == "python" for spec in package["depends"])
    record = rattler.PackageRecord(
        package["name"],
        package["version"],
        _build(build),
        int(number) if number.isdecimal() else 0,
        subdir,
        noarch=None if subdir != "noarch" else "python" if uses_python else "generic",
        depends=package["depends"],
        sha256=bytes.fromhex(package["sha256"]),
        md5=bytes.fromhex(package["md5"]),
        size=path.stat().st_size,
    )
    return rattler.RepoDataRecord(record, path.name, path.as_uri(), channel)


def main() -> None:
    job = json.load(sys.stdin)
    try:
        answer = {"result": asyncio.run({"solve": solve, "link": link}[job["do"]](job))}
    except SolverError as error:
        answer = {"conflict": str(error)}
    except InvalidMatchSpecError as error:
        answer = {"invalid": str(error)}
    except Exception as error:
        answer = {"failure": str(error) or type(error).__name__}
    print(f"\n{json.dumps(answer)}", flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
