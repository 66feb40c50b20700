"""The imports of one Python file, and the names that it uses from them.

`ast` would refuse Python 2, a notebook's commands and syntax newer than our own Python, and it
is ten times slower.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

_TEXT_OR_COMMENT = re.compile(
    r'''#[^\n]*|"""(?:[^"\\]+|\\.|"(?!""))*(?:"""|\\?\Z)|\'\'\'(?:[^'\\]+|\\.|'(?!\'\'))*(?:\'\'\'|\\?\Z)'''
    r"""|"(?:[^"\\\n]+|\\.)*"?|'(?:[^'\\\n]+|\\.)*'?""",
    re.DOTALL,
)
_IMPORT = re.compile(
    r"^([ \t]*)(?:import[ \t]+((?:[\w., \t]|\\\n)+)"
    r"|from[ \t]+([\w.]+)[ \t]+import\b[ \t]*(\([\w,\s]*\)|(?:[\w,* \t]|\\\n)+))",
    re.MULTILINE,
)
_BRANCH = re.compile(r"(try|except|if|elif|else)\b(?! +__name__)")
_DEFINITION = re.compile(r"(def|class|async)\b")
_MOST_LINES_IN_BLOCK = 300


class Name(NamedTuple):
    module: str  # as it is imported: "torch.nn"
    attribute: str  # "" for the import itself, or what is taken from the module: "functional.relu"
    line: int
    is_import: bool
    in_branch: bool  # under `try` or `if`, so that the code may do without it
    in_function: bool

    @property
    def dotted(self) -> str:
        return f"{self.module}.{self.attribute}" if self.attribute else self.module


def names_in(source: str) -> list[Name]:
    code = _TEXT_OR_COMMENT.sub(_blank, source)
    lines = code.split("\n")
    names = []
    bound: dict[str, Name | None] = {}  # None for a word that stands for several things
    line = position = 0
    for found in _IMPORT.finditer(code):
        line += code.count("\n", position, found.start())
        position = found.start()
        in_branch, in_function = _surroundings(lines, line)
        for module, attribute, alias in _imported(found):
            name = Name(module, attribute, line + 1, True, in_branch, in_function)
            names.append(name)
            word = alias or attribute or module.partition(".")[0]
            meant = name if alias or attribute else name._replace(module=word)
            earlier = bound.setdefault(word, meant)
            if earlier and earlier.dotted != meant.dotted:
                bound[word] = None
    usable = {word: name for word, name in bound.items() if name and word != "*"}
    return [*names, *_attributes(_IMPORT.sub(_blank, code), lines, usable)]


def notebook_source(text: str) -> str:
    """The code cells as one file. A damaged notebook has none."""
    try:
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
        return "\n".join("".join(cell["source"]) for cell in cells)
    except (ValueError, KeyError, TypeError, RecursionError):
        return ""


def _blank(found: re.Match[str]) -> str:
    return "\n" * found[0].count("\n")


def _imported(found: re.Match[str]) -> Iterator[tuple[str, str, str]]:
    """Each as its module, the name that is taken from it, and its alias."""
    for item in re.sub(r"[()\\]", " ", found[2] or found[4]).split(","):
        words = item.split()
        if len(words) == 1 or (len(words) == 3 and words[1] == "as"):
            alias = words[2] if len(words) == 3 else ""
            if found[3]:
                yield found[3], words[0].strip("*"), alias
            else:
                yield words[0], "", alias


def _surroundings(lines: list[str], number: int) -> tuple[bool, bool]:
    """Whether a line is inside a branch, and whether it is inside a definition."""
    in_branch = in_function = False
    depth = len(lines[number]) - len(lines[number].lstrip())
    for line in reversed(lines[max(0, number - _MOST_LINES_IN_BLOCK) : number]):
        if not depth:
            break
        words = line.lstrip()
        if words and words[0] not in ")]}" and len(line) - len(words) < depth:
            depth = len(line) - len(words)
            in_branch = in_branch or bool(_BRANCH.match(words))
            in_function = in_function or bool(_DEFINITION.match(words))
    return in_branch, in_function or depth > 0


def _attributes(code: str, lines: list[str], bound: dict[str, Name]) -> Iterator[Name]:
    """Each dotted name once, unless the file also gives its first word another meaning."""
    chains: dict[tuple[str, str], Name] = {}
    line = position = 0
    for found in re.finditer(r"(?<![\w.])(\w+)((?:\.[^\W\d]\w*)+)( *=(?!=))?", code):
        word, chain = found[1], found[2]
        earlier = chains.get((word, chain))
        if word not in bound or found[3] or (earlier and not earlier.in_branch):
            continue
        line += code.count("\n", position, found.start())
        position = found.start()
        origin = bound[word]
        in_branch = origin.in_branch or _surroundings(lines, line)[0]
        if not earlier or not in_branch:
            attribute = (origin.attribute + chain).lstrip(".")
            chains[word, chain] = origin._replace(
                attribute=attribute, line=line + 1, is_import=False, in_branch=in_branch
            )
    rebound = _rebound(code) if chains else set()
    return (name for (word, _), name in chains.items() if word not in rebound)


def _rebound(code: str) -> set[str]:
    """The words that are assigned to, or that are parameters."""
    places = re.findall(r"^[ \t]*([\w, ]+)=(?!=)", code, re.MULTILINE)
    places += re.findall(r"\bfor ([\w, ()]{1,80}?) in\b", code)
    places += re.findall(r"\bas (\w+)", code)
    for parameters in re.findall(r"\bdef \w+\(([^)]{0,2000})", code):
        places += re.findall(r"(?:^|,)\s*(\w+)\s*(?=[,:=]|$)", parameters)
    return set(re.findall(r"\w+", " ".join(places)))
