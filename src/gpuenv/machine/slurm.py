"""Slurm's node listings: `sinfo` with a GRES column, and `scontrol show nodes`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from gpuenv.errors import InputError
from gpuenv.machine.gpus import as_reported, quoted, tidy
from gpuenv.machine.host import host_glibc
from gpuenv.machine.hostlist import check_count, expand
from gpuenv.machine.reading import ARCHS, MOST_GPUS, Node, Reading, check_devices
from gpuenv.model.machine import Gpu, Labels

SINFO = 'sinfo -o "%N %G %f"'
SRUN = "srun -N NODES --ntasks-per-node=1 --gres=gpu:1 gpuenv detect --json > nodes.json"

_LONGEST_FIELD = 4096
_LONGEST_ROW = 2**20
_MOST_DESCRIPTION = 2**21  # characters in all the different GRES, features and partitions
_COLUMNS = {
    "NODELIST": "nodes",
    "HOSTNAMES": "nodes",
    "GRES": "gres",
    "AVAIL_FEATURES": "features",
    "FEATURES": "features",
    "ACTIVE_FEATURES": "features",
    "PARTITION": "partitions",
}
_OTHER_GPU = r"(?i)radeon|instinct|gaudi|(?<![a-z])(pvc|mi[0-9]{2}|gfx[0-9])"
_OTHER_VENDOR = r"(?i)amd|intel"  # as a feature, these name the CPU
_MIG_PROFILE = r"(?i)(mig[_-]?)?([0-9]c[._])?[0-9]g[._-]?[0-9]+gb.*"
_CC_FEATURE = r"(?i)(?:(?:gpu|cuda)_?)?(?:cc|sm)[_:-]?([1-9][0-9]?)\.?([0-9])"


class _Entry(NamedTuple):
    """A row or record of a listing."""

    nodes: str
    gres: str
    features: str = ""
    partitions: str = ""
    arch: str = ""


def read_slurm(text: str) -> list[Node] | None:
    """The nodes of a listing, or None if the text is not one."""
    if "NodeName=" in text:
        return _nodes(_scontrol(text))
    if "NVIDIA-SMI" in text:
        return None
    if not re.search(r"\bNODELIST\b|\bGRES\b|[ \t|;,]gpu:\w", text[:_LONGEST_ROW]):
        return None
    return _nodes(_Entry(**row) for row in _sinfo_rows(text))


def from_json(items: Iterable[dict[str, Any]]) -> list[Node]:
    """The nodes of `scontrol show nodes --json`."""
    return _nodes(map(_json_entry, items))


def _json_entry(item: dict[str, Any]) -> _Entry:
    """Its lists were once comma-joined text."""
    fields = (item.get(key) or "" for key in ("gres", "features", "partitions", "architecture"))
    return _Entry(item["name"], *(f if isinstance(f, str) else ",".join(f) for f in fields))


def _scontrol(text: str) -> Iterator[_Entry]:
    check_count(text.count("NodeName="))
    for record in text.split("NodeName=")[1:]:
        features = _value(record, "AvailableFeatures") or _value(record, "Features")
        yield _Entry(
            "".join(record.split(None, 1)[:1]),
            _value(record, "Gres"),
            features or _value(record, "Feature"),
            _value(record, "Partitions"),
            _value(record, "Arch"),
        )


def _value(record: str, key: str) -> str:
    """The first value of a key, which comes before free text such as Reason."""
    start = record.find(f"{key}=")
    if start < 1 or not record[start - 1].isspace():
        return ""
    return record[start:].split(None, 1)[0][len(key) + 1 :]


def _sinfo_rows(text: str) -> Iterator[dict[str, str]]:
    header = None
    for line in text.split("\n"):
        if len(line) > _LONGEST_ROW:
            raise InputError(f"a line is longer than the limit of {_LONGEST_ROW:,} characters")
        if ("GRES" in line or "NODELIST" in line) and "sinfo " not in line:
            titles = _cells(line := line[:_LONGEST_FIELD])
            if not {"nodes", "gres"} <= {_COLUMNS.get(title) for title in titles}:
                raise InputError(f"this listing lacks the node names or their GRES: use {SINFO}")
            header = line
        elif "gpu:" in line or (header and "gpu" in line and "sinfo " not in line):
            yield _row_under(header, line) if header else _bare_row(line)


def _cells(line: str) -> list[str]:
    if "|" in line or ";" in line:
        return [cell.strip() for cell in line.split("|" if "|" in line else ";")]
    return line.split()


def _row_under(header: str, line: str) -> dict[str, str]:
    titles, cells = _cells(header), _cells(line)
    if len(cells) != len(titles) and not (titles[-1] == "REASON" and len(cells) > len(titles)):
        raise InputError(f"the columns of {quoted(line)} do not fit the heading: use {SINFO}")
    # sinfo cuts a value to its column's width without a sign, so that gpu:a100 becomes gpu:a10.
    widths = _widths(header)
    row: dict[str, str] = {}
    for title, cell in zip(titles, cells, strict=False):
        if (column := _COLUMNS.get(title)) and len(cell) == widths.get(title):
            if column in ("nodes", "gres"):
                raise InputError(
                    f"{quoted(cell)} fills its column and may be cut short: use {SINFO}"
                )
            cell = cell.rpartition(",")[0]
        if column and (column not in row or title in ("NODELIST", "AVAIL_FEATURES")):
            row[column] = cell
    return row


@lru_cache(maxsize=1)
def _widths(header: str) -> dict[str, int]:
    """The widths of the columns that have a fixed one."""
    return {m[1]: len(m[0]) - bool(header[m.end() :]) for m in re.finditer(r"\b(\w+)  +", header)}


def _bare_row(line: str) -> dict[str, str]:
    """Without a heading, the columns must be in the order of SINFO."""
    cells = _cells(line)
    if len(cells) not in (2, 3) or "gpu:" not in cells[1] or ":" in cells[0]:
        raise InputError(f"cannot tell the columns of {quoted(line)}: use {SINFO}")
    return dict(zip(("nodes", "gres", "features"), cells, strict=False))


def _nodes(entries: Iterable[_Entry]) -> list[Node]:
    nodes: list[Node] = []
    kinds: dict[tuple[str, ...], tuple[Reading, Labels]] = {}
    described = 0
    for entry in entries:
        fields = entry[1:]
        if fields not in kinds:
            described += sum(map(len, fields))
            if described > _MOST_DESCRIPTION:
                limit = f"{_MOST_DESCRIPTION:,} characters"
                raise InputError(f"the different GRES and features pass the limit of {limit}")
            kinds[fields] = _kind(*fields)
        reading, labels = kinds[fields]
        if reading.gpus or reading.notes:
            nodes += (Node(name, reading, "slurm", labels) for name in expand(entry.nodes))
            check_count(len(nodes))
    return nodes


@lru_cache(maxsize=1024)
def _kind(gres: str, features: str, partitions: str, arch: str) -> tuple[Reading, Labels]:
    if max(map(len, (gres, features, partitions))) > _LONGEST_FIELD:
        raise InputError(f"a node's GRES or features pass the limit of {_LONGEST_FIELD} characters")
    words = re.findall(r"[\w.:+-]+", features.replace("(null)", ""))
    entries = list(_gpu_gres(gres))
    labels = {("constraint", word) for word in words}
    labels |= {("partition", word) for word in re.findall(r"[\w.-]+", partitions)}
    labels |= {("gres", kind) for kind, _ in entries if kind}
    # A MIG slice is part of the node's card, whichever that is.
    cards = {kind for kind, _ in entries if not re.fullmatch(_MIG_PROFILE, kind)}
    gpus: list[Gpu] = []
    notes = []
    for kind, count in entries:
        card = next(iter(cards)) if len(cards) == 1 else kind
        if re.search(_OTHER_GPU, card or features) or re.search(_OTHER_VENDOR, card):
            notes.append(f"Left out the GPUs that are not NVIDIA's ({tidy(card or features)}).")
            continue
        gpu = _named(card)
        if gpu.cc is None and len(cards) < 2 and (featured := _from_features(words)):
            feature, gpu = featured
            notes.append(f"Took the Slurm feature {tidy(feature)} to name the GPU.")
        gpus += [gpu] * min(count, MOST_GPUS)
        check_devices(len(gpus))
    archs = [ARCHS[word] for word in map(str.lower, words) if word in ARCHS]
    reading = Reading(
        gpus=tuple(gpus),
        os="linux",
        arch=ARCHS.get(arch, tidy(arch)) or next(iter(archs), None),
        glibc=host_glibc(),
        notes=tuple(notes),
    )
    return reading, frozenset(labels)


def _gpu_gres(gres: str) -> Iterator[tuple[str, int]]:
    """The types and counts in "gpu:a100:4(S:0,1),gpu:2,shard:8"."""
    for entry in re.sub(r"\([^()]*\)", "", gres).split(","):
        name, *fields = entry.replace(":no_consume", "").split(":")
        count = int(fields.pop()) if fields and re.fullmatch("[0-9]{1,9}", fields[-1]) else 1
        if name == "gpu" and count:
            yield "".join(re.findall(r"[\w.+-]+", fields[0])[:1]) if fields else "", count


def _named(kind: str) -> Gpu:
    return as_reported(kind) if kind else Gpu(None, None)


def _from_features(features: Sequence[str]) -> tuple[str, Gpu] | None:
    """The feature that tells the GPU, unless another contradicts it."""
    found = [(feature, gpu) for feature in features if (gpu := _featured(feature)).cc]
    if len({gpu.cc for _, gpu in found}) != 1:
        return None
    return min(found, key=lambda item: item[1].name is None)


def _featured(feature: str) -> Gpu:
    """The GPU in "a100", "gpu_a100", "GPU_SKU:A100_PCIE" or "cc80"."""
    if cc := re.fullmatch(_CC_FEATURE, feature):
        return Gpu(None, f"{cc[1]}.{cc[2]}")
    key, _, value = feature.rpartition(":")
    if value.isdigit() or (key and "gpu" not in key.lower()):  # a CPU's model, or a rack
        return Gpu(None, None)
    return _named(value)
