"""Telling GPU names from other words, in text that has no known form."""

import re
from collections.abc import Iterator, Sequence

from gpuenv.errors import InputError
from gpuenv.machine.gpus import as_reported, model_words
from gpuenv.model.machine import Gpu

MOST_NAMES = 100

_BRAND = r"(?:NVIDIA|Tesla|GeForce|Quadro|GRID)[ _-]"
_BRANDED = (
    rf"(?i:(?:{_BRAND}){{0,2}}(?:(?:RTX|GTX|GT|MX)[ _-]?(?:PRO )?A?[0-9]{{3,4}}|(?:GTX )?TITAN \w)"
    rf"|(?:NVIDIA )?Graphics Device|(?:{_BRAND}){{1,2}}(?!R[0-9]|x86|x64|cu[0-9]|v[0-9]\b)"
    r"[A-Z]{1,2}[0-9]{1,4}|(?:GeForce|Quadro|NVS|CMP) [0-9]{2,4}|Jetson \w)"
)
# A name inside a path, a host name or a variable says nothing of this machine.
_MENTION = rf"(?<![\w@/\\.-])(?:(?P<branded>{_BRANDED})|(?P<model>[A-Z]{{1,2}}[0-9]{{1,4}}))\w*"
_MORE_WORDS = r"(?:[ -][A-Za-z0-9]{1,12}){0,4}"
# lspci, lscpu and nvidia-smi print a PERC H800, an AMD A10, an L2 cache and the power state P4.
_OTHER_HARDWARE = r"(?i)(?:amd|intel|perc|dell|poweredge|thinkpad|controller)\b.{0,40}$"
_SHORT_MODELS = ("t4", "l4")


def is_gpu_name(text: str) -> bool:
    """Whether a whole cell or line has the looks of a GPU's name, known or not."""
    if not re.fullmatch(r"[A-Za-z][\w ()./+-]{0,99}", text):
        return False
    if re.match(_BRANDED, text) or (has_brand(text) and text.endswith("...")):
        return True
    words = re.split(r"[ _-]", text.lower())
    is_power_state = re.fullmatch(r"P(?:[0-9]|1[0-5])", text)
    return words[0] in model_words() and len(words) <= 5 and not is_power_state


def has_brand(text: str) -> bool:
    return re.match(r"(?:NVIDIA|Tesla|GeForce|Quadro|TITAN|GRID) ", text) is not None


def check_names(count: int) -> None:
    if count > MOST_NAMES:
        raise InputError(f"it has more different GPU names than the limit of {MOST_NAMES}")


def other_mentions(text: str, read: Sequence[Gpu]) -> list[Gpu]:
    """One of each kind of GPU that the text names and that is not among those read."""
    phrases = dict.fromkeys(_phrases(text))
    check_names(len({model for model, _ in phrases}))
    names = {_spaced(gpu.name or "") for gpu in read}
    ccs = {gpu.cc for gpu in read if gpu.cc}
    others = []
    for model, more in phrases:
        if any(_spaced(model + more).startswith(name) for name in names):
            continue
        gpu = _longest_known(model, more)
        if gpu.cc in ccs or (gpu.cc is None and any(_spaced(model) in name for name in names)):
            continue
        others.append(gpu)
        check_names(len(others))
        names.add(_spaced(gpu.name or ""))
        if gpu.cc:
            ccs.add(gpu.cc)
    return others


def _phrases(text: str) -> Iterator[tuple[str, str]]:
    """Each model, and the words after it, of which some may belong to its name."""
    more_words = re.compile(_MORE_WORDS)
    for found in re.finditer(_MENTION, text):
        if found["model"]:
            model = found[0].lower()
            before = text[max(0, found.start() - 50) : found.start()]
            if model not in model_words() or (len(model) < 3 and model not in _SHORT_MODELS):
                continue
            if re.search(_OTHER_HARDWARE, before):
                continue
        more = more_words.match(text, found.end())
        yield found[0], more[0] if more else ""


def _longest_known(model: str, more: str) -> Gpu:
    words = re.findall(r"[ -]\w+", more)
    known = as_reported(model)
    for end in range(1, len(words) + 1):
        longer = as_reported(model + "".join(words[:end]))
        if longer.cc and longer.cc != known.cc:
            known = longer
    return known


def _spaced(name: str) -> str:
    return f" {' '.join(re.findall(r'[a-z0-9]+', name.lower()))} "
