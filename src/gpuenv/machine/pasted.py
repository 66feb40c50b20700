"""Reading what people paste: nvidia-smi in its several forms, collect_env and lspci.

Pasting indents, quotes and re-spaces text, so no pattern depends on columns.
"""

import html
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from gpuenv.machine.gpus import as_reported, tidy
from gpuenv.machine.mentions import check_names, has_brand, is_gpu_name
from gpuenv.machine.pci import by_device_id
from gpuenv.machine.queried import Row, read_rows
from gpuenv.machine.reading import (
    ARCHS,
    MOST_GPUS,
    Reading,
    is_cuda,
    is_driver,
    is_glibc,
    lowest,
)
from gpuenv.machine.spelling import plain_characters
from gpuenv.model.machine import Gpu
from gpuenv.numbers import num
from gpuenv.text import without_colours

_FIRST_WSL_BRANCH = 455

_VERSION = r"([0-9]{3,4}\.[0-9]{1,3}(?:\.[0-9]{1,3})?)(?![0-9])"
_DRIVER = (
    rf"(?i)(?:\b(?:driver|kmd) version ?: ?|<(?:driver|kmd)_version>"
    rf"|NVRM version: .{{0,80}}?Kernel Module (?:for \w+ )?){_VERSION}"
)
# Elsewhere "CUDA version" is a toolkit's, so it counts only beside the driver's.
_CEILING = (
    r"(?i)(?:\b(?:driver|kmd) version ?: ?[0-9.]+\sCUDA (?:UMD )?version ?: ?"
    r"|<cuda(?:_umd)?_version>)([0-9]+\.[0-9]+)"
)
_CEILING_IN_LISTING = r"(?i)\bCUDA (?:UMD )?version : ([0-9]+\.[0-9]+)"
_BROKEN = (
    r"(Failed to initialize NVML: [^\n\"']+"
    r"|NVIDIA-SMI has failed because[^\n.]+"
    r"|NVIDIA-SMI couldn't find libnvidia-ml\.so library"
    r"|Unable to determine the device handle for [^\n]+"
    r"|No devices were found"
    r"|NVRM: API mismatch"
    r"|GPU has fallen off the bus)"
)
_BUS_ID = r"[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.[0-9]"
# Markdown may have eaten the bars, and an excerpt may end before the bus id.
_TABLE_ROW = (
    r"(?<![^\s|])([0-9]{1,3}) (?!N/A)([A-Za-z][^|\n]{0,60}?)(?: |(?<=\.\.\.))"
    rf"(?:(?:On|Off|N/A|ERR!|WDDM|TCC|MCDM)[ |]*\s?(?:{_BUS_ID}|(?<=\|)\s?N/A O)"
    r"|(?:On|Off|WDDM|TCC|MCDM) ?\|)"
)
_TABLE_HEADING = r"GPU Name (?:Persistence-M|TCC/WDDM|Driver-Model)"
_LISTED = (
    r"(?m)\bGPU ([0-9]{1,3}) ?: (.{1,200}?)"
    r"(?=( \(UUID)|,? GPU [0-9]+ ?:| Nvidia driver version|$)"
)
_ALONE = r"GPU models and configuration: (?!GPU [0-9]|Could not|Nvidia driver)(.{1,100})\n"
_IN_DEVICE_QUERY = r'\bDevice ([0-9]{1,3}): "([^"\n]{1,100})"'
_PRODUCT = r"(?:Product Name : |<product_name>\s?)([^<\n]{1,200}?)(?= Product \w+ :|\s?<|\n|$)"
_ON_BUS = (
    r"(?:VGA compatible|3D|Display) controller[^:\n]{0,20}: NVIDIA Corp\w* "
    r"(.{1,200}?)(?= \(rev|\n|$| \w\w:\w\w\.)"
)


def read_pasted(text: str) -> Reading:
    """Whatever the text says about a machine. A GPU whose name is not enough has no `cc`."""
    rows = read_rows(_rows_of_no_other_form(text))
    text = respaced(text)
    ceilings = re.findall(_CEILING, text)
    if re.search(r"NVSMI LOG|NVIDIA-SMI version|Attached GPUs :", text):
        ceilings += re.findall(_CEILING_IN_LISTING, text)
    drivers = re.findall(_DRIVER, text) + [row.driver for row in rows if row.driver]
    broken = re.search(_BROKEN, text)
    arch = re.search(
        r"(?:\bOS:|Python platform:|Architecture:|NVRM version:).{0,200}?(x86_64|aarch64)", text
    )
    glibcs = re.findall(r"(?:Libc version: glibc-|ldd \(.{1,60}\) )([0-9]+\.[0-9]+)", text)
    system, notes = _system(text)
    return Reading(
        gpus=_gpus(text, rows),
        driver=lowest(v for v in drivers if is_driver(v)),
        max_cuda=lowest(v for v in ceilings if is_cuda(v)),
        os=system,
        arch=ARCHS[arch[1]] if arch else None,
        glibc=lowest(v for v in glibcs if is_glibc(v)),
        broken=tidy(broken[1]) if broken else None,
        notes=notes,
    )


def respaced(text: str) -> str:
    """The text as a terminal showed it, but with single spaces and no blank lines."""
    lines = (" ".join(line.split()) for line in _unescaped(text).splitlines())
    return "\n".join(filter(None, lines))


def gpus_shown(text: str) -> int:
    """How many GPUs nvidia-smi shows at least in respaced text, with their names or without."""
    attached = re.findall(r"(?:Attached GPUs ?: |<attached_gpus>)([0-9]{1,3})\b", text)
    in_table = set(re.findall(rf"({_BUS_ID}) (?:On|Off)\b", text))
    in_list = set(re.findall(r"\(UUID: (GPU-[0-9a-f-]{36})", text))
    has_table = re.search(_TABLE_HEADING, text) is not None
    return max(len(in_table), len(in_list), int(has_table), *map(int, attached))


def _unescaped(text: str) -> str:
    """The text without what terminals, Markdown, web pages and logs add to it."""
    text = re.sub(r"[\x00\u200b-\u200d\ufeff]|\*\*", "", without_colours(text))
    text = re.sub(r"&#?\w{1,8};", lambda found: html.unescape(found[0]), text)
    text = re.sub(r"<br ?/?>|(?:\\r)?\\n(?![a-z])", "\n", text)
    text = re.sub(r"\\+([|_*+=#()[\].-])|\\+", lambda found: found[1] or found[0], text)
    return plain_characters(re.sub("[│┃]", "|", text))


def _rows_of_no_other_form(text: str) -> list[str]:
    """The lines with their tabs, and a blank in the place of each that is not --query-gpu's."""
    other_form = r"GPU [0-9]+ ?:|Product Name :|NVIDIA Corp"
    if re.search(f"{_TABLE_HEADING}|{_TABLE_ROW}", respaced(text)):
        other_form += rf"|\||{_TABLE_ROW}"
    lines = []
    for line in _unescaped(text).splitlines():
        if words := line.split():
            lines.append("" if re.search(other_form, " ".join(words)) else line)
    return lines


def _gpus(text: str, rows: Sequence[Row]) -> tuple[Gpu, ...]:
    """The GPUs in all of the text's forms. Whole names in one make up for cut ones in another."""
    gpus = _identified(gpu for row in rows for gpu in row.gpus)
    for form in (_listed, _detailed, _tabled, _in_device_query):
        gpus += _not_among(form(text), gpus)
    # lspci has other names for the same cards, and also shows those that the driver has dropped.
    ccs = {gpu.cc for gpu in gpus}
    on_bus = _on_bus(text)
    for gpu in on_bus:
        if gpu.cc not in ccs and (gpu.cc or len(on_bus) > len(gpus) or not ccs):
            gpus.append(gpu)
    return tuple(gpus)


def _identified(gpus: Iterable[Gpu]) -> list[Gpu]:
    """The GPUs with their capabilities, within the limit on repeats."""
    counts = Counter(gpus)
    check_names(len(counts))
    identified = []
    for gpu, count in counts.items():
        if gpu.name and not gpu.cc:
            gpu = as_reported(gpu.name)
        identified += [gpu] * min(count, MOST_GPUS)
    return identified


def _named(names: Iterable[str]) -> list[Gpu]:
    return _identified(Gpu(name, None) for name in names)


def _not_among(gpus: Sequence[Gpu], earlier: Sequence[Gpu]) -> list[Gpu]:
    """The GPUs that are left when each earlier one has been paired with one of them at most."""
    unpaired, left = Counter(earlier), Counter(gpus)
    # The longest names go first, because a cut one can pair with several.
    for gpu in sorted(left, key=lambda gpu: -len((gpu.name or "").rstrip(". "))):
        for old in unpaired:
            if _is_same(gpu, old):
                pairs = min(left[gpu], unpaired[old])
                left[gpu] -= pairs
                unpaired[old] -= pairs
    return list(left.elements())


def _is_same(gpu: Gpu, old: Gpu) -> bool:
    if not (gpu.name and old.name):
        return gpu.cc in (None, old.cc)
    if gpu.name.endswith("..."):
        return old.name.startswith(gpu.name.rstrip(". "))
    return gpu.name == old.name


def _tabled(text: str) -> list[Gpu]:
    """Plain nvidia-smi. The same table pasted twice counts once."""
    return _named(name for _, name in dict.fromkeys(re.findall(_TABLE_ROW, text)))


def _listed(text: str) -> list[Gpu]:
    """nvidia-smi -L, and collect_env. Programs also print lines such as "GPU 0: 45% used"."""
    rows, doubtful = {}, {}
    for index, name, uuid in re.findall(_LISTED, text):
        if uuid or has_brand(name) or is_gpu_name(name):
            rows[index, name] = name
        elif not re.search(r"[%:=]|[0-9] ?(?:MiB|W|C)\b", name):
            doubtful[index, name] = name
    indexes = {index for index, _ in rows}
    if rows or "GPU models and configuration" in text:
        for index, name in doubtful:
            if index not in indexes:
                rows[index, name] = name
    return _named(rows.values() or re.findall(_ALONE, text))


def _in_device_query(text: str) -> list[Gpu]:
    """The deviceQuery of CUDA's samples."""
    return _named(name for _, name in dict.fromkeys(re.findall(_IN_DEVICE_QUERY, text)))


def _detailed(text: str) -> list[Gpu]:
    """nvidia-smi -q, also as XML. Under a vGPU, its licence has a product name too."""
    names = re.findall(_PRODUCT, text)
    return _named(name for name in names if not re.search("Virtual|vGaming|Cloud Gaming", name))


def _on_bus(text: str) -> list[Gpu]:
    """lspci, with or without -nn."""
    gpus = []
    for device in re.findall(_ON_BUS, text):
        if found := re.search(r"(?:\[10de:|^Device )([0-9a-f]{4})\b", device):
            gpus.append(by_device_id(found[1]))
        else:
            found = re.search(r"\[([^]/]+)", device)
            gpus.append(Gpu(found[1] if found else device, None))
    return _identified(gpus)


def _system(text: str) -> tuple[str | None, tuple[str, ...]]:
    """The operating system, and a note if it is an inference."""
    if re.search(r"(?i)microsoft-standard|/usr/lib/wsl/", text):
        return "wsl", ()
    if re.search(r"\bOS: (?:Microsoft|Майкрософт|Windows)|Python platform: Windows", text):
        return "windows", ()
    if re.search(r"Python platform: Linux|Libc version: glibc|NVRM version", text):
        return "linux", ()
    windows_driver = re.search(r"TCC/WDDM|Driver-Model|(?: : |<current_dm>)(?:WDDM|TCC|MCDM)", text)
    linux_tool = re.search(r"Persistence-M|(?:Persistence Mode : |<persistence_mode>)[ED]", text)
    if not linux_tool:
        return ("windows" if windows_driver else None), ()
    if windows_driver:
        return "wsl", ()
    # Under WSL a Linux tool reports a Windows driver, whose number has the shape 573.76.
    banner = re.search(r"NVIDIA-SMI ([0-9.]+) \w+ Version: ([0-9]{3}\.[0-9]{2})(?![0-9.])", text)
    if banner and banner[1] != banner[2] and num(banner[2])[0] >= _FIRST_WSL_BRANCH:
        why = f"nvidia-smi {banner[1]} reports driver {banner[2]}"
        return "wsl", (f"Assumed WSL, because {why}; --os corrects that.",)
    return "linux", ()
