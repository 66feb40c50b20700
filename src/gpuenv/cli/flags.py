"""The flags that several commands share. A command takes a whole group as one parameter."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

from gpuenv.model.machine import Machine

# `run` takes these flags, but needs neither the index nor the solver if nothing has changed.
if TYPE_CHECKING:
    from gpuenv.answers import Question
    from gpuenv.index.load import Index
    from gpuenv.model.manifest import Manifest


def _value_option(flag: str, shape: str, text: str, *more: str) -> Any:
    """Return a typer option that takes a value, which --help shows as `shape`, beside `text`.

    `more` holds other spellings of the flag, such as "-f".
    """
    return Option(flag, *more, metavar=shape, help=text, show_default=False)


_OLDEST = "If repeated, the oldest counts."

JsonFlag = Annotated[bool, Option("--json", help="Print the JSON report, and nothing else.")]


class MachineFlags(NamedTuple):
    """The flags that describe the target machine. With none, the local machine is probed."""

    gpu: Annotated[
        list[str] | None,
        _value_option("--gpu", "NAME", 'A GPU to run on, such as "RTX 3090" or T4. Repeatable.'),
    ] = None
    cc: Annotated[
        list[str] | None,
        _value_option("--cc", "X.Y", "A compute capability to run on. Repeatable."),
    ] = None
    driver: Annotated[
        list[str] | None,
        _value_option(
            "--driver", "V", f"The driver: 470.199.02, or a branch such as 470. {_OLDEST}"
        ),
    ] = None
    max_cuda: Annotated[
        list[str] | None,
        _value_option("--max-cuda", "X.Y", f"The CUDA version that nvidia-smi prints. {_OLDEST}"),
    ] = None
    os: Annotated[str | None, _value_option("--os", "OS", "linux, windows or wsl.")] = None
    arch: Annotated[str | None, _value_option("--arch", "CPU", "x86_64 or aarch64.")] = None
    glibc: Annotated[
        list[str] | None, _value_option("--glibc", "V", f"As `ldd --version` prints it. {_OLDEST}")
    ] = None
    machine: Annotated[
        list[Path] | None,
        _value_option(
            "--machine",
            "FILE",
            "Saved `detect --json`, nvidia-smi or collect_env output, or a Slurm or Kubernetes"
            " listing. Repeatable. With no machine flag, this machine is probed.",
        ),
    ] = None

    @property
    def given(self) -> bool:
        """Return whether any machine flag was given."""
        return any(self)

    def load(self) -> Machine:
        """Return the machine that the flags describe, or probe this one if none was given."""
        from gpuenv.machine.target import target

        return target(
            gpus=self.gpu or (),
            ccs=self.cc or (),
            driver=self.driver or (),
            max_cuda=self.max_cuda or (),
            os=self.os,
            arch=self.arch,
            glibc=self.glibc or (),
            files=self.machine or (),
        )


class RequestFlags(NamedTuple):
    """The flags that say what the user wants: frameworks, packages, versions and strictness."""

    framework: Annotated[
        list[str] | None,
        _value_option(
            "--framework",
            "SPEC",
            'Such as tf==1.14, "torch>=2.1,<2.6", torch==2.1.0+cu118, torchvision, paddle, jax,'
            " onnxruntime-gpu, cuda.jl or vllm. ==1.14 means any 1.14.x. Repeatable.",
            "-f",
        ),
    ] = None
    project: Annotated[
        Path | None,
        _value_option("--from", "PATH", "A repository's folder, or one of its dependency files."),
    ] = None
    packages: Annotated[
        list[str] | None,
        _value_option("--with", "REQ", "Another package, or . for the repository. Repeatable."),
    ] = None
    without: Annotated[
        list[str] | None,
        _value_option(
            "--without",
            "NAME",
            "Leave out a package that gpuenv or the project would add. Repeatable.",
        ),
    ] = None
    entry: Annotated[
        list[str] | None,
        _value_option(
            "--entry",
            "FILE",
            "The repository's script that you will run. Only the code that it imports is"
            " considered. Repeatable.",
        ),
    ] = None
    python: Annotated[str | None, _value_option("--python", "X.Y", "The Python to use.")] = None
    cuda: Annotated[
        str | None,
        _value_option(
            "--cuda", "V", "The CUDA to use; for check and diagnose, the one that you have."
        ),
    ] = None
    cudnn: Annotated[str | None, _value_option("--cudnn", "V", "As --cuda, for cuDNN.")] = None
    nccl: Annotated[str | None, _value_option("--nccl", "V", "As --cuda, for NCCL.")] = None
    minor_compat: Annotated[
        bool,
        Option(
            "--minor-compat", help="Allow a CUDA newer than the driver's, such as 12.6 on 12.2."
        ),
    ] = False
    strict: Annotated[bool, Option("--strict", help="Fail if the result is risky.")] = False
    build_tools: Annotated[
        bool, Option("--build-tools", help="Add nvcc and a compiler, to build CUDA extensions.")
    ] = False
    as_of: Annotated[
        str | None,
        _value_option(
            "--as-of",
            "DATE",
            "Take unpinned packages as of this day. `now` takes the newest, and `proof` those of"
            " the day on which gpuenv tried these versions.",
        ),
    ] = None
    no_vendor_indexes: Annotated[
        bool, Option("--no-vendor-indexes", help="Use only what PyPI and conda-forge supply.")
    ] = False

    def manifest(
        self, index: "Index", machine: Machine | None, format: str = "conda"
    ) -> "Manifest":
        """Return the Manifest for the flags, without reading --from. It may name no framework."""
        from gpuenv.specs import make_manifest

        return make_manifest(
            index,
            self.framework or (),
            python=self.python,
            cuda=self.cuda,
            cudnn=self.cudnn,
            nccl=self.nccl,
            packages=self.packages or (),
            minor_compat=self.minor_compat,
            strict=self.strict,
            build_tools=self.build_tools,
            format=format,
            machine=machine,
            as_of=self.as_of,
            no_vendor_indexes=self.no_vendor_indexes,
            entry_points=self.entry or (),
            without=self.without or (),
        )

    def question(self, machine: Machine, format: str = "conda") -> "Question":
        """Return the whole request for `machine`, reading the project that --from names."""
        from gpuenv import answers
        from gpuenv.index.load import load_index

        index = load_index()
        return answers.question(self.manifest(index, machine, format), machine, index, self.project)


_GROUPS = (MachineFlags, RequestFlags)


def takes_flags(function: Callable[..., None]) -> Callable[..., None]:
    """Decorate a command so that it can take MachineFlags or RequestFlags as one parameter.

    typer sees each field of such a group as an option of its own. The command receives their values
    gathered into the group.
    """
    parameters: list[inspect.Parameter] = []
    groups = {}
    for parameter in inspect.signature(function, eval_str=True).parameters.values():
        group = parameter.annotation
        if group not in _GROUPS:
            parameters.append(parameter)
            continue
        groups[parameter.name] = group
        for field in group._fields:
            option = parameter.replace(
                name=f"{parameter.name}_{field}",
                annotation=group.__annotations__[field],
                default=group._field_defaults[field],
            )
            parameters.append(option)

    @functools.wraps(function)
    def command(**values: Any) -> None:
        """Gather typer's separate values into their groups, and call the command."""
        for name, group in groups.items():
            values[name] = group(*(values.pop(f"{name}_{field}") for field in group._fields))
        function(**values)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    command.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
