"""The GPUs of the big clouds' instance types."""

import re

from gpuenv.index.load import load_index
from gpuenv.index.records import Instance
from gpuenv.machine.spelling import plain_characters

_CLOUD = r"aws|amazon|ec2|sagemaker|gcp|gce|google|azure|alibaba|aliyun|阿里云|cloud|instance"
_PREFIX = r"ml|ecs|standard"  # SageMaker's, Alibaba's and Azure's, which people leave out


def find_instance(text: str) -> Instance | None:
    """The instance type of this name. A family such as "g4dn" gives its smallest."""
    wanted = _key(text)
    family = []
    for instance in load_index().table(Instance, "instances"):
        if _key(instance.name) == wanted:
            return instance
        if "." in instance.name and _key(instance.name.rpartition(".")[0]) == wanted:
            family.append(instance)
    return min(family, key=lambda instance: instance.gpu_count, default=None)


def _key(name: str) -> str:
    name = re.sub(_CLOUD, " ", plain_characters(name).lower())
    name = re.sub(rf"^\W*(?:{_PREFIX})[\W_]", "", name)
    return re.sub(r"[\W_]+", "", name)
