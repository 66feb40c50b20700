"""What an ELF file tells the dynamic loader."""

from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from gpuenv.errors import InputError
from gpuenv.files import reason

MOST_ENTRIES = 2000  # segments, and tags in the dynamic one
_LONGEST = 2**17  # TensorFlow's RUNPATH runs to tens of kilobytes


class Links(NamedTuple):
    machine: tuple[int, str]  # the loader passes over a file made for another
    soname: str | None = None
    needed: tuple[str, ...] = ()
    rpath: str | None = None
    runpath: str | None = None


def read_links(path: Path) -> Links:
    """Reads only the program headers and the dynamic segment, as the loader does."""
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            elf = ELFFile(file)
            count = min(elf.num_segments(), MOST_ENTRIES)
            # Opening the dynamic segment itself would parse every section.
            segments = [elf._get_segment_header(number) for number in range(count)]
            loads = [segment for segment in segments if segment.p_type == "PT_LOAD"]
            if any(segment.p_offset + segment.p_filesz > size for segment in loads):
                raise ValueError("it is cut short")
            tags: dict[str, list[int]] = {}
            for segment in segments:
                if segment.p_type == "PT_DYNAMIC" and not tags:
                    file.seek(segment.p_offset)
                    for _ in range(MOST_ENTRIES):
                        tag = elf.structs.Elf_Dyn.parse_stream(file)
                        tags.setdefault(tag.d_tag, []).append(tag.d_val)
                        if tag.d_tag == "DT_NULL":
                            break

            def strings(kind: str) -> tuple[str, ...]:
                found = []
                for offset in tags.get(kind, ()):
                    address = tags["DT_STRTAB"][0] + offset
                    home = next(s for s in loads if 0 <= address - s.p_vaddr < s.p_filesz)
                    file.seek(address - home.p_vaddr + home.p_offset)
                    text = file.read(_LONGEST if "PATH" in kind else 4096).partition(b"\0")[0]
                    found.append(text.decode(errors="replace"))
                return tuple(found)

            soname, rpath, runpath = (
                next(iter(strings(kind)), None) for kind in ("DT_SONAME", "DT_RPATH", "DT_RUNPATH")
            )
            machine = (elf.elfclass, str(elf["e_machine"]))
            return Links(machine, soname, strings("DT_NEEDED"), rpath, runpath)
    except Exception as error:  # pyelftools lets a dozen kinds out on damaged input
        raise InputError(reason(error) or "its tables are damaged") from error
