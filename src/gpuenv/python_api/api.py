"""Whether a release has a name, and whether a function of it takes a keyword."""

import re
from collections.abc import Callable, Iterable
from email.message import Message
from email.parser import HeaderParser
from functools import cached_property
from typing import Any

from packaging.requirements import Requirement

from gpuenv.measure.outline import Outline
from gpuenv.python_api.cache import Cache
from gpuenv.python_api.contents import MOST_SOURCE, Contents
from gpuenv.python_api.definitions import UNREADABLE, Binding, Definitions, definitions_in

_MODULE_FILE = re.compile(r"([\w/]+?)(?:/__init__)?(?:\.[\w-]+)?\.(py|pyi|so|pyd)")
_NOT_THE_PRODUCT = {"test", "tests", "docs", "doc", "examples", "benchmarks", "scripts", "tools"}
_MOST_STARS = 40  # a module with more is a catalogue of models, which is too large to read
_MOST_STEPS = 30
_PLAIN_BASES = {"object", "ABC", "abc.ABC", "Generic", "typing.Generic", "Protocol"}

# What a name turns out to be: the module that it is in, and its binding there. Beside those of
# `definitions`, a binding can be ["module"] or ["unknown"].
Found = tuple[str, Binding]
_UNKNOWN: Found = ("", ["unknown"])


class Api:
    """The Python API of one release. Only the files that a question leads to are read."""

    def __init__(self, contents: Contents, cache: Cache | None = None) -> None:
        """Read from `contents`, and keep what each file gave in `cache`."""
        self.contents, self.cache = contents, cache or Cache()
        self._definitions: dict[str, Definitions] = {}
        self._members: dict[tuple[str, str], list[Found]] = {}
        self._searched: dict[tuple[str, str], list[Found]] = {}  # for the present question
        self._steps = 0

    @cached_property
    def modules(self) -> dict[str, list[str]]:
        """Return the files of each module by its name. A folder without `__init__` has none."""
        modules: dict[str, list[str]] = {}
        for path in self.contents.sizes:
            if match := _MODULE_FILE.fullmatch(path):
                name = match[1].replace("/", ".")
                modules.setdefault(name, []).append(path)
                while (name := name.rpartition(".")[0]) and name not in modules:
                    modules[name] = []
        return modules

    @cached_property
    def top_level(self) -> tuple[str, ...]:
        """Return the names under which the release is imported."""
        names = {name for name in self.modules if "." not in name}
        return tuple(sorted(names - _NOT_THE_PRODUCT or names))

    def has(self, name: str) -> bool | None:
        """Return whether a dotted name exists, or None if the source cannot tell."""
        kinds = {binding[0] for _, binding in self._find(name)}
        if kinds - {"unknown", "removed"}:
            return True
        return None if "unknown" in kinds and "removed" not in kinds else False

    def takes(self, name: str, keyword: str) -> bool | None:
        """Return whether a function or class takes a keyword, or None if the source cannot tell.

        One that takes `**kwargs` gives None, since it may hand them to another that refuses.
        """
        answers = set()
        for found in self._find(name):
            for _, binding in self._constructors(found) if found[1][0] == "class" else [found]:
                if binding[0] == "function" and keyword in binding[1]:
                    return True
                if binding[0] == "function":
                    answers.add(None if "**" in binding[1] else False)
                elif binding[0] not in ("removed", "module"):
                    answers.add(None)
        return None if None in answers else False

    def only_raises(self, name: str) -> bool:
        """Return whether a name is a function that says it was removed, which still imports."""
        return any(binding[0] == "removed" for _, binding in self._find(name))

    def is_compiled(self, name: str) -> bool:
        """Return whether a name is known only from the stub of a binary, which may lag behind."""
        found = [module for module, binding in self._find(name) if binding[0] != "unknown"]
        paths = [path for module in found for path in self.modules.get(module, ())]
        return bool(paths) and not any(path.endswith(".py") for path in paths)

    def own_uses(self, package: str) -> set[str]:
        """Return the names such as `torch.int1` that the modules directly in a package mention."""

        def mentions(source: str, _: str) -> list[str]:
            """Return the names in one file."""
            return sorted(set(re.findall(rf"(?<![\w.]){re.escape(package)}\.\w+", source)))

        paths = [path for path in self.contents.sizes if re.fullmatch(rf"{package}/\w+\.py", path)]
        self.prefetch("mentions-1", paths)
        return {name for path in paths for name in self.read_once("mentions-1", path, mentions)}

    def requirements(self) -> list[tuple[str | None, Requirement]]:
        """Return (extra, requirement) for all that is declared. The extra is None for the rest."""
        return list(
            Outline(tuple(self._metadata.get_all("Requires-Dist", [])), {}, {}).requirements()
        )

    @property
    def requires_python(self) -> str:
        """Return the Python versions that the release declares, or "" for any."""
        return str(self._metadata.get("Requires-Python", ""))

    def read_once(self, kind: str, path: str, read: Callable[[str, str], Any]) -> Any:
        """Return `read(source, package)` for a file, from the cache if it was read before."""

        def compute() -> Any:
            """Fetch the file and read it."""
            is_too_large = self.contents.sizes[path] > MOST_SOURCE
            source = "?" if is_too_large else self.contents.read(path).decode(errors="replace")
            return read(source, path.rpartition("/")[0].replace("/", "."))

        key = self._key(kind, path)
        return self.cache.remembered(key, compute) if key else compute()

    def prefetch(self, kind: str, paths: Iterable[str]) -> None:
        """Fetch together those of the files for which `read_once` has nothing cached."""
        self.contents.prefetch(
            [path for path in paths if not self.cache.has(self._key(kind, path) or "")]
        )

    def _key(self, kind: str, path: str) -> str | None:
        """Return the cache key of one reading of a file, or None if it is not to be cached."""
        fingerprint = self.contents.fingerprint(path)
        return f"{kind} {path} {fingerprint}" if fingerprint else None

    @cached_property
    def _metadata(self) -> Message:
        """Return the headers of the release's metadata."""

        def headers(text: str, _: str) -> str:
            """Return the metadata without its description."""
            return text.replace("\r", "").partition("\n\n")[0]

        for path in self.contents.sizes:
            if path.endswith(".dist-info/METADATA"):
                return HeaderParser().parsestr(self.read_once("metadata-1", path, headers))
        return Message()

    def _read(self, module: str) -> list[Definitions]:
        """Return what a module's source and its stub define. A bare binary is unreadable."""
        paths = self.modules.get(module, [])
        sources = [path for path in paths if path.endswith((".py", ".pyi"))]
        for path in sources:
            if path not in self._definitions:
                fields = self.read_once("definitions-3", path, definitions_in)
                self._definitions[path] = Definitions(*fields)
        if paths and not sources:
            return [UNREADABLE]
        return [self._definitions[path] for path in sources]

    def _find(self, name: str) -> list[Found]:
        """Return all that a full dotted name may be, or [] if it does not exist."""
        top, *parts = name.split(".")
        if top not in self.modules:
            return []
        return self._descend([(top, ["module"])], parts)

    def _descend(self, found: list[Found], parts: list[str]) -> list[Found]:
        """Follow attribute names from each of the things found."""
        for part in parts:
            found = [member for owner in found for member in self._attribute(owner, part)][:20]
        return found

    def _attribute(self, owner: Found, name: str) -> list[Found]:
        """Return what an attribute of a module, a class or anything else may be."""
        module, binding = owner
        if binding[0] == "module":
            return self._in_module(module, name)
        if binding[0] == "class":
            return self._in_class(owner, name)
        return [] if binding[0] == "removed" else [_UNKNOWN]

    def _in_module(self, module: str, name: str) -> list[Found]:
        """Return what a name in a module may be. Modules that import each other end the search."""
        key = module, name
        if key in self._members:
            return self._members[key]
        submodule = f"{module}.{name}"
        found: list[Found] = [(submodule, ["module"])] if submodule in self.modules else []
        if key in self._searched:
            return found or self._searched[key]
        if name.startswith("__") and name.endswith("__") and name != "__version__":
            return found or [_UNKNOWN]
        is_outermost = not self._searched
        self._searched[key] = []
        try:
            found = self._searched[key] = found + self._defined_in(module, name, bool(found))
        finally:
            if is_outermost:
                self._searched.clear()
        # Inside a circle of imports, a failure says only that the name is not along this way.
        if is_outermost or any(each != _UNKNOWN for each in found):
            self._members[key] = found
        return found

    def _defined_in(self, module: str, name: str, is_submodule: bool) -> list[Found]:
        """Return what the files of a module bind a name to."""
        files = self._read(module)
        found = []
        for file in files:
            for binding in file.names.get(name, ()):
                found += self._followed(module, binding)
        if found or is_submodule:
            return found
        if any(name in file.refused for file in files):
            return []
        for file in files:
            found += self._from_stars(file.stars, name)
        if any(binding[0] != "unknown" for _, binding in found):
            return found
        if any(name in file.promised for file in files):
            return [(module, ["value"])]
        is_namespace = not self.modules.get(module) and "." not in module
        if is_namespace or any(file.is_open for file in files):
            return [_UNKNOWN]
        return found

    def _from_stars(self, stars: list[str], name: str) -> list[Found]:
        """Return what `from ... import *` of these modules may bind a name to."""
        found = []
        if len(stars) > _MOST_STARS:
            plain = name.lower().replace("_", "")
            stars = [star for star in stars if star.rpartition(".")[2].replace("_", "") in plain]
            found.append(_UNKNOWN)
        for star in reversed(stars):
            if star not in self.modules:
                found.append(_UNKNOWN)
                continue
            lists = [file.exported for file in self._read(star)]
            if lists and all(names is not None and name not in names for names in lists):
                continue
            if self._may_keep_builtin(star, name):
                found.append(_UNKNOWN)
                continue
            found += self._in_module(star, name)
            if any(binding[0] != "unknown" for _, binding in found):
                break
        return found

    def _may_keep_builtin(self, module: str, name: str) -> bool:
        """Return whether a module imports a name from `builtins`, and may not pass it on.

        One whose `__all__` is computed would otherwise seem to export `int` and `float`.
        """
        borrowed = [["import", f"builtins.{name}"]]
        files = self._read(module)
        return any(file.exported is None and file.names.get(name) == borrowed for file in files)

    def _followed(self, module: str, binding: Binding) -> list[Found]:
        """Return what a binding stands for, through imports and aliases.

        A name that is bound exists, so one whose origin cannot be found is just a value.
        """
        if binding[0] not in ("import", "alias"):
            return [(module, binding)]
        found = (
            self._find(binding[1]) if binding[0] == "import" else self._local(module, binding[1])
        )
        return [each for each in found if each != _UNKNOWN] or [(module, ["value"])]

    def _local(self, module: str, name: str) -> list[Found]:
        """Return what a dotted name means inside a module."""
        return self._descend([(module, ["module"])], name.split("."))

    def _in_class(self, owner: Found, name: str) -> list[Found]:
        """Return what a member of a class or of its instances may be."""
        module, (_, bases, members) = owner
        if name in members:
            return [
                (module, ["value"] if binding[0] in ("alias", "import") else binding)
                for binding in members[name]
            ]
        if self._steps > _MOST_STEPS:
            return [_UNKNOWN]
        found = []
        self._steps += 1
        try:
            for base in bases:
                if base in _PLAIN_BASES:
                    continue
                parents = [] if base == "?" else self._local(module, base)
                for parent in parents or [_UNKNOWN]:
                    found += [_UNKNOWN] if parent == owner else self._attribute(parent, name)
        finally:
            self._steps -= 1
        if any(name in file.attributes for file in self._read(module)):
            found.append((module, ["value"]))
        if name.startswith("__") and name not in ("__init__", "__new__"):
            found.append(_UNKNOWN)
        return found

    def _constructors(self, found: Found) -> list[Found]:
        """Return the functions that take the arguments of a call of a class."""
        _, bases, members = found[1]
        functions = self._in_class(found, "__init__")
        if "__new__" in members:
            functions = [*functions, *self._in_class(found, "__new__")]
        if "__init__" not in members and "?" in bases:  # such as a dataclass, with its fields
            functions = [*functions, (found[0], ["function", [*members, "**"]])]
        return functions or [_UNKNOWN]
