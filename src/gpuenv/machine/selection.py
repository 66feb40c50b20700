"""What to tell a scheduler so that a job lands on some kinds of node and on no others."""

from collections.abc import Sequence

from gpuenv.machine.gpus import identify
from gpuenv.machine.hostlist import compress
from gpuenv.machine.kubernetes import SELECTABLE
from gpuenv.model.machine import NodeGroup
from gpuenv.text import command_line

_Terms = dict[str, list[str]]  # a node must have one of the values, for each key


def selector(chosen: Sequence[NodeGroup], cluster: Sequence[NodeGroup]) -> str:
    """Options for sbatch and srun, or a Kubernetes label selector. Empty if there is none."""
    others = [group for group in cluster if group not in chosen]
    schedulers = {group.scheduler for group in chosen}
    if schedulers == {"slurm"}:
        return _for_slurm(chosen, [group for group in others if group.scheduler == "slurm"])
    if schedulers == {"kubernetes"}:
        return _for_kubernetes(chosen, [g for g in others if g.scheduler == "kubernetes"])
    return ""


def _for_slurm(chosen: Sequence[NodeGroup], others: Sequence[NodeGroup]) -> str:
    # A job can ask for any of several features or partitions, but for only one GRES type.
    typed = ["gres"] if len(_values("gres", chosen, others)) == 1 else []
    terms, left = _narrowed([*typed, "constraint", "partition"], chosen, others)
    options = [":".join(["--gres=gpu", *terms.get("gres", []), "1"])]
    for key, separator in (("constraint", "|"), ("partition", ",")):
        if key in terms:
            options.append(f"--{key}={command_line([separator.join(terms[key])])}")
    if left:  # --nodelist would ask for all of its nodes at once
        names = compress(name for group in left for name in group.names)
        options.append(f"--exclude={command_line([','.join(names)])}")
    return " ".join(options)


def _for_kubernetes(chosen: Sequence[NodeGroup], others: Sequence[NodeGroup]) -> str:
    """One selector, or failing that one for each kind, as the terms of a node affinity are."""
    terms, left = _narrowed(SELECTABLE, chosen, others)
    if left:
        each = [_for_kubernetes([group], others) for group in chosen] if chosen[1:] else [""]
        return " or ".join(dict.fromkeys(each)) if all(each) else ""
    return ",".join(
        f"{key} in ({','.join(values)})" if values[1:] else f"{key}={values[0]}"
        for key, values in terms.items()
    )


def _narrowed(
    keys: Sequence[str], chosen: Sequence[NodeGroup], others: Sequence[NodeGroup]
) -> tuple[_Terms, Sequence[NodeGroup]]:
    """Terms that all chosen nodes meet, and the other kinds that they fail to keep out."""
    terms: _Terms = {}
    for key in keys:
        values = _values(key, chosen, others)
        left = [group for group in others if any((key, v) in group.on_any for v in values)]
        if values and len(left) < len(others):
            terms[key], others = values, left
    return terms, others


def _values(key: str, chosen: Sequence[NodeGroup], others: Sequence[NodeGroup]) -> list[str]:
    """For each chosen kind its most telling value of the key. Empty if one of them has none."""

    def vagueness(value: str) -> tuple[int, bool, str]:
        shared = sum((key, value) in group.on_any for group in others)
        return shared, identify(value).cc is None, value

    values = set()
    for group in chosen:
        own = [value for name, value in group.on_all if name == key]
        if not own:
            return []
        values.add(min(own, key=vagueness))
    return sorted(values)
