"""GPUs by PCI device id, which needs no driver."""

from pathlib import Path

from gpuenv.index.load import load_index
from gpuenv.index.records import PciDevice
from gpuenv.model.machine import Gpu

_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"  # the same vendor also makes audio functions, bridges and NVSwitches


def by_device_id(device: str) -> Gpu:
    """The GPU with an id such as "2204"."""
    for known in load_index().table(PciDevice, "pci"):
        if known.id == device.lower():
            return Gpu(known.name, known.cc)
    return Gpu(f"NVIDIA device 10de:{device.lower()}", None)


def on_bus(root: Path) -> tuple[Gpu, ...]:
    """The NVIDIA GPUs that Linux lists, in bus order."""
    gpus = []
    for device in sorted(root.glob("sys/bus/pci/devices/*")):
        try:
            if (
                _field(device, "vendor") == _NVIDIA
                and _field(device, "class")[:4] == _DISPLAY_CLASS
            ):
                gpus.append(by_device_id(_field(device, "device").removeprefix("0x")))
        except OSError:
            continue
    return tuple(gpus)


def _field(device: Path, name: str) -> str:
    return (device / name).read_text("latin-1").strip()
