"""What a later release may change in its output, and what it may not."""

import re
import shlex
import sys

from ruamel.yaml import YAML

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# Text for people. Only its type is promised.
WORDING = {"message", "summary", "cost", "steps", "reason", "broken", "example"}
# What a newer index changes. Only the type is promised here too.
AGEING = {"evidence", "proven", "updated", "measured", "inherited", "documented", "newest"}
# Lists that may grow, and the key that tells their entries apart.
GROWING = {"rows": "spec", "cells": "cc", "records": "name", "gpus": "cc"}


def breaks(old, new, path="$"):
    """Each way in which new JSON would break a program that was written for the old."""
    key = path.rpartition(".")[2]
    if key in AGEING and old is None:
        return []
    if type(old) is not type(new):
        return [f"{path} was {old!r} and is {new!r}"]
    if key in WORDING or key in AGEING:
        return _shape_breaks(old, new, path)
    if isinstance(old, dict):
        return _each_key(breaks, old, new, path)
    if key == "findings":
        return _finding_breaks(old, new, path)
    if key == "alternatives":
        return _alternative_breaks(old, new, path)
    if key in GROWING and ".machine" not in path:
        return _entry_breaks(old, new, path, GROWING[key])
    if isinstance(old, list) and len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        return [found for place, pair in pairs for found in breaks(*pair, f"{path}[{place}]")]
    return [] if old == new else [f"{path} was {old!r} and is {new!r}"]


def _each_key(compare, old, new, path):
    found = []
    for key, value in old.items():
        if key in new:
            found += compare(value, new[key], f"{path}.{key}")
        else:
            found.append(f"{path}.{key} is gone")
    return found


def _shape_breaks(old, new, path):
    if type(old) is not type(new):
        return [f"{path} was {old!r} and is {new!r}"]
    if isinstance(old, dict):
        return _each_key(_shape_breaks, old, new, path)
    if isinstance(old, list) and old:
        return [found for entry in new for found in _shape_breaks(old[0], entry, f"{path}[]")]
    return []


def _finding_breaks(old, new, path):
    """Errors and warnings keep their codes and their order. Notes may be added."""
    if found := _shape_breaks(old, new, path):
        return found
    before, after = (
        list(dict.fromkeys((finding["code"], finding["severity"]) for finding in findings))
        for findings in (old, new)
    )
    faults = [[pair for pair in pairs if pair[1] != "note"] for pairs in (before, after)]
    # Programs read findings[0] as the root cause, so no added note may come before it.
    displaced = faults[0] and before[:1] != after[:1]
    if faults[0] != faults[1] or displaced or not set(before) <= set(after):
        return [f"{path} were {before} and are {after}"]
    return []


def _alternative_breaks(old, new, path):
    """A newer index gives other ways out, but the least disruptive kind is still among them."""
    if found := _shape_breaks(old, new, path):
        return found
    promised = ("change", "nodes", "selector")
    if old and not any(all(way[key] == old[0][key] for key in promised) for way in new):
        return [f"{path} no longer hold one like {old[0]}"]
    return []


def _entry_breaks(old, new, path, key):
    entries = {str(entry.get(key)): entry for entry in new}
    return _each_key(breaks, {str(entry[key]): entry for entry in old}, entries, path)


def installs(name, text):
    """What an environment file installs and sets, without its comments and layout."""
    if name.endswith(".yml"):
        return _conda_file(text)
    if name.endswith("Dockerfile"):
        return _dockerfile(text)
    return sorted(_lines(text))


def _lines(text):
    lines = (re.sub(r"(^|\s)#.*", "", line) for line in text.splitlines())
    joined = "\n".join(lines).replace("\\\n", " ")
    return [" ".join(line.split()) for line in joined.splitlines() if line.strip()]


def _conda_file(text):
    document = YAML(typ="base").load(text)
    conda, pip = [], []
    for entry in document["dependencies"]:
        if isinstance(entry, dict):
            pip += entry["pip"]
        else:
            conda.append(entry)
    return document | {"dependencies": sorted(conda), "pip": sorted(pip)}


def _dockerfile(text):
    """The base image without its tag, the variables, and the words of each installing command."""
    image = {"FROM": [], "ENV": set(), "RUN": []}
    for line in _lines(text):
        instruction, *words = shlex.split(line)
        if instruction == "FROM":
            image["FROM"].append(words[0].partition(":")[0])
        elif instruction == "ENV":
            image["ENV"].update(words)
        elif instruction == "RUN":
            commands = (command.split() for command in " ".join(words).split("&&"))
            image["RUN"] += (sorted(command) for command in commands if "clean" not in command)
    return image


def locked(name, text):
    """The packages of a lock with their hashes, read as another tool would read them."""
    if name.endswith(".yml"):
        packages = YAML(typ="base").load(text)["package"]
        return {(p["name"], p["version"], p["hash"]["sha256"]) for p in packages}
    if name.endswith(".toml"):
        return {
            (package["name"], package["version"], file["hashes"]["sha256"])
            for package in tomllib.loads(text)["packages"]
            for file in package.get("wheels") or [package["sdist"]]
        }
    return set(_lines(text))
