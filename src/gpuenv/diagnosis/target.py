"""The machine that a log came from: the flags, then the log, then this machine if it fits."""

from collections.abc import Callable

from gpuenv.machine.host import completed
from gpuenv.machine.reading import Reading
from gpuenv.model.machine import Machine
from gpuenv.numbers import begins, num, series
from gpuenv.reporting.wording import named
from gpuenv.text import listed


def with_flags(flagged: Machine, log: Reading, *, os_given: bool) -> Machine:
    """Without `os_given`, the flagged machine has only the host's system by default."""
    notes = [
        f"The log shows {what}; the flags were believed."
        for what in _differences(log, flagged, with_os=os_given)
    ]
    os = flagged.os if os_given else log.os or flagged.os
    same_driver = not (flagged.driver and log.driver) or _same_driver(log.driver, flagged.driver)
    return flagged._replace(
        os=os,
        gpus=flagged.gpus or log.gpus,
        driver=flagged.driver or log.driver,
        max_cuda=flagged.max_cuda or (log.max_cuda if same_driver else None),
        glibc=flagged.glibc or log.glibc,
        notes=(*flagged.notes, *notes),
    )


def with_local(log: Reading, probe: Callable[[], Machine]) -> Machine:
    machine = completed(log)
    if log.gpus and (log.driver or log.max_cuda):
        return machine
    local = probe()
    if not local.gpus:
        return machine
    if differences := _differences(log, local, with_os=True):
        note = f"The log shows {listed(differences)}, so nothing was taken from this machine."
        return machine._replace(notes=(*machine.notes, note))
    taken = [] if log.gpus else list(dict.fromkeys(map(named, local.gpus)))
    if local.driver and not log.driver:
        taken.append(f"driver {local.driver}")
    note = (
        f"The log leaves it open, so this machine was assumed: {listed(taken)}. If the log is"
        " from another, give --gpu and --driver."
    )
    return local._replace(
        gpus=log.gpus or local.gpus,
        broken=None,
        notes=(*machine.notes, *([note] if taken else [])),
    )


def _differences(log: Reading, machine: Machine, *, with_os: bool) -> list[str]:
    found = []
    if with_os and log.os and log.os not in (machine.os, machine.wheel_os):
        found.append(named(Machine(log.os)))
    ccs = {gpu.cc for gpu in machine.gpus}
    found += dict.fromkeys(named(g) for g in log.gpus if ccs and g.cc and g.cc not in ccs)
    if log.driver and machine.driver and not _same_driver(log.driver, machine.driver):
        found.append(f"driver {log.driver}")
    elif log.max_cuda and machine.max_cuda and series(log.max_cuda) != series(machine.max_cuda):
        found.append(f"a driver for CUDA {log.max_cuda}")
    return found


def _same_driver(one: str, other: str) -> bool:
    return begins(*sorted((one, other), key=lambda driver: -len(num(driver))))
