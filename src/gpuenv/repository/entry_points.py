"""Which of a repository's scripts the user will run."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gpuenv.errors import InputError
from gpuenv.model.use import Need, Use
from gpuenv.repository.modules import ModuleFiles
from gpuenv.repository.scanner import Name, Scan
from gpuenv.repository.tree import is_aside

_COMMAND = re.compile(
    r"\b(?:python[\d.]*|torchrun|deepspeed|accelerate launch)\b[^\n]{0,300}?"
    r"(?:(?<![\w./-])([\w./-]{1,200}\.py)\b|-m +(?!torch\.|pip\b|venv\b)([\w.]+))"
)
_ASKS_VERSION = re.compile(r"__version__\b[^=]*= *[\w.]*(?:version|get_distribution)\( *[\"'_]")
# By itself, or through the libraries for that: rootutils, pyrootutils, rootpath and autoroot.
_CHANGES_THE_PATH = re.compile(
    r"\bsys\.path\b|^from sys import .*\bpath\b|\baddsitedir\(|rootutils\.|\brootpath\.append\("
    r"|^(?:import|from) (?:(?:py)?rootutils|autoroot)"
)
_TRAINS = re.compile(r"(.*[_-])?(train\w*|main|__main__|run|pretrain\w*|finetune)([_-].*)?", re.I)
_APPLIES = re.compile(
    r"(.*[_-])?(infer(ence)?|predict|eval(uate)?|test|demo|generate|sample|detect)([_-].*)?", re.I
)
_EXAMPLES = re.compile(r"examples?|demos?|samples?|tutorials?", re.IGNORECASE)
_IS_A_TOOL = re.compile(
    r"setup|conver|export|download|onnx|tensorrt|trt|plot|visuali|prepar|preproc|gui|tpu|(utils?|_data)$",
    re.IGNORECASE,
)


def in_repository(scripts: Iterable[str], folder: Path | None) -> tuple[str, ...]:
    """Return the scripts that --entry names as paths from the repository's `folder`.

    Each may be given from there or from the current folder. Raise InputError for one that is not a
    script or a notebook of the repository.
    """
    if folder is None or not os.path.isdir(folder):  # noqa: PTH112 (pathlib raises on odd paths)
        raise InputError("--entry names a script of a repository: give its folder to --from")
    top = os.path.realpath(folder)
    found = []
    for script in scripts:
        paths = [path for path in (folder / script, Path(script)) if os.path.isfile(path)]  # noqa: PTH113
        if not paths:
            raise InputError(f"--entry {script}: there is no such file in {folder}")
        real = Path(os.path.realpath(paths[0]))
        if not real.is_relative_to(top):
            raise InputError(f"--entry {script}: it is outside {folder}")
        if real.suffix not in (".py", ".ipynb"):
            raise InputError(f"--entry {script}: name a Python script or a notebook")
        found.append(real.relative_to(top).as_posix())
    return tuple(dict.fromkeys(found))


def likely(
    scans: Mapping[PurePosixPath, Scan],
    imported: Collection[PurePosixPath],
    instructions: str,
    commands: Sequence[str] | None = None,
) -> dict[PurePosixPath, Need]:
    """Return the scripts that a user is likely to run, each with how surely it is one of them.

    The main ones are those for training that the instructions run. Failing that they are those
    named so, any that the instructions run, and so on down to the package itself. `imported` are
    the files that another of the repository's imports. `commands` are the modules of its console
    scripts, or None if it is not packaged. A packaged one is what its scripts are examples of.
    """
    scripts = [file for file in scans if not _IS_A_TOOL.search(file.stem)]
    told = [file for file in _run_by(instructions, scripts) if "tests" not in file.parts]
    started = []
    for file in scripts:
        has_main = any(place.in_main for place in scans[file].texts)
        if file.suffix == ".py" and not is_aside(file) and (has_main or file not in imported):
            started.append(file)
    trains = _shallowest([file for file in started if _TRAINS.fullmatch(file.stem)])
    applies = _shallowest([file for file in started if _APPLIES.fullmatch(file.stem)])
    packages = [file for file in scans if file.stem == "__init__" and not is_aside(file)]
    library = []
    if commands is not None:
        endings = tuple(f"/{module.replace('.', '/')}.py" for module in commands)
        library = [file for file in scans if f"/{file}".endswith(endings)] + _shallowest(packages)
    choices = (
        [file for file in told if _TRAINS.fullmatch(file.stem) and not is_aside(file)],
        [file for file in trains if len(file.parts) <= 2],
        [file for file in told if not is_aside(file)],
        [file for file in applies if len(file.parts) <= 2],
        [*(file for file in started if len(file.parts) == 1), *library],
        _shallowest(packages),
        _shallowest(started),
        _shallowest(list(scans)),
    )
    main = next(filter(None, choices), [])
    others = [*told, *trains, *applies, *library]
    for package in (file.parent for file in main if file.stem == "__init__"):
        # Its users import what they please.
        others += [file for file in scans if package in file.parents and not is_aside(file)]
    return dict.fromkeys(others, Need.IN_BRANCH) | dict.fromkeys(main, Need.AT_START)


def with_programs(
    main: Sequence[PurePosixPath], scans: Mapping[PurePosixPath, Scan]
) -> list[PurePosixPath]:
    """Return the main entry points, and if those are only packages, the programs beside them.

    A package cannot be run, so the user will run one of those. Examples count, and tests do not.
    """
    if any(file.stem != "__init__" for file in main):
        return list(main)
    found = list(main)
    for file, scan in scans.items():
        is_inside = any(package.parent in file.parents for package in main)
        if is_inside or file.suffix != ".py" or _IS_A_TOOL.search(str(file)):
            continue
        has_main = any(place.in_main for place in scan.texts)
        if _EXAMPLES.fullmatch(file.parts[0]) or (has_main and not is_aside(file)):
            found.append(file)
    return found


class OffThePath(NamedTuple):
    """A script's import of a package of the repository that is not beside the script."""

    use: Use
    root: PurePosixPath  # the folder that would have to be on Python's path


def needing_install(
    scripts: Iterable[PurePosixPath],
    own_imports: Mapping[PurePosixPath, list[Name]],
    modules: ModuleFiles,
    scans: Mapping[PurePosixPath, Scan],
    instructions: str,
) -> dict[PurePosixPath, OffThePath]:
    """Return, by script, its surest import that Python finds only once the repository is installed.

    A script that is itself in a package is run with `-m`, unless the instructions say otherwise.
    One that changes `sys.path`, or has a module beside it do so, needs no help.
    """
    as_files = {PurePosixPath(file).name for file, _ in _COMMAND.findall(instructions)}
    as_modules = {module.replace(".", "/") for _, module in _COMMAND.findall(instructions)}
    found = {}
    for script in scripts:
        is_module = script.with_name("__init__.py") in scans and script.name not in as_files
        is_module = is_module or script.stem == "__main__" or str(script)[:-3] in as_modules
        if script not in scans or is_module:
            continue
        findable, off_the_path = [script], []
        for name in own_imports[script]:
            root = modules.root_of(name, script)
            if root == script.parts[:-1]:
                findable += modules.loaded_by(name, script)
            elif root is not None and not name.place.in_branch and name.module[0] != ".":
                need = Need.IN_BRANCH if name.place.in_function else Need.AT_START
                use = Use(name.module, name.attribute, f"{script}:{name.line}", need=need)
                off_the_path.append(OffThePath(use, PurePosixPath(*root)))
        if off_the_path and not any(_changes_the_path(scans[file]) for file in findable):
            found[script] = min(off_the_path, key=lambda each: each.use.need)
    return found


def _changes_the_path(scan: Scan) -> bool:
    """Return whether a file adds a folder to Python's path."""
    return any(_CHANGES_THE_PATH.search(line.text) for line in scan.statements)


def asking_its_version(
    files: Iterable[PurePosixPath], scans: Mapping[PurePosixPath, Scan], modules: ModuleFiles
) -> str:
    """Return a package's `__init__.py` that cannot get its version until it is installed, or "".

    It asks importlib.metadata, or imports a `_version.py` that the build writes.
    """
    for file in sorted(files):
        if file.stem != "__init__" or file not in scans:
            continue
        for place, texts in scans[file].texts.items():
            if not (place.in_function or place.in_branch) and any(map(_ASKS_VERSION.match, texts)):
                return str(file)
        for name in scans[file].names:
            is_of_version = name.is_import and name.module in ("._version", ".version")
            if is_of_version and not name.place.in_branch:
                loaded = modules.loaded_by(name, file)
                if not any("version" in str(found) for found in loaded):
                    return str(file)
    return ""


def first_shown(instructions: str, files: Iterable[PurePosixPath]) -> PurePosixPath | None:
    """Return the first script that the instructions run, apart from tools such as setup.py."""
    scripts = [file for file in files if not _IS_A_TOOL.search(file.stem)]
    return next(iter(_run_by(instructions, scripts)), None)


def _run_by(instructions: str, scripts: list[PurePosixPath]) -> list[PurePosixPath]:
    """Return the scripts that commands in the instructions run, perhaps after a `cd`."""
    found = []
    for script, module in dict.fromkeys(_COMMAND.findall(instructions.replace("\\\n", " "))):
        path = module.replace(".", "/")
        names = [script.removeprefix("./")] if script else [f"{path}.py", f"{path}/__main__.py"]
        endings = tuple(f"/{name}" for name in names)
        found += _shallowest([file for file in scripts if f"/{file}".endswith(endings)])
    return list(dict.fromkeys(found))


def _shallowest(files: list[PurePosixPath]) -> list[PurePosixPath]:
    """Return those of the files that are nearest to the top of the repository."""
    depth = min((len(file.parts) for file in files), default=0)
    return [file for file in files if len(file.parts) == depth]
