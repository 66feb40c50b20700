"""Recent repositories are packages, with extras, and with instructions that correct their lists."""

import pytest
from support.projects import INDEX, machine

from gpuenv import answers
from gpuenv.formats.entry import Kind
from gpuenv.model.issue import Reason
from gpuenv.model.use import Need
from gpuenv.reporting.reports import report_of
from gpuenv.specs import make_manifest

TORCH = "import torch\n"
PROJECT = '[project]\nname = "my-lib"\ndependencies = ["torch==2.5.1"]\n'
PACKAGE = '[build-system]\nrequires = ["setuptools"]\n' + PROJECT
COMMAND = '[project.scripts]\nmine = "mine.cli:main"\n'
SETUP = "setup(name='my-lib', install_requires=['torch==2.5.1'])"
IN_SRC = {"src/mine/__init__.py": TORCH}
FLAT = {"pyproject.toml": PACKAGE, "mine/__init__.py": TORCH}
OF_ITSELF = {Reason.ITSELF_ADDED, Reason.NEEDS_ITSELF, Reason.INSTALLS_ITSELF}


@pytest.fixture
def ask(files):
    def question(contents, **flags):
        for name, content in contents.items():
            files.write(name, content)
        manifest = make_manifest(INDEX, (), format="pip", **flags)
        return answers.question(manifest, machine("8.0"), INDEX, files.folder)

    return question


def texts(asked):
    kinds = (Kind.PIP, Kind.DIRECT)
    return {entry.text for entry in asked.project.entries if entry.kind in kinds}


def reasons(asked):
    return {note.reason for note in asked.project.notes}


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ({"pyproject.toml": PACKAGE, **IN_SRC}, Reason.ITSELF_ADDED),
        (FLAT | {"scripts/train.py": "import mine\n"}, Reason.ITSELF_ADDED),
        (FLAT | {"mine/__init__.py": TORCH + "from ._version import v\n"}, Reason.ITSELF_ADDED),
        (FLAT | {"mine/__init__.py": TORCH + "__version__ = version('a')\n"}, Reason.ITSELF_ADDED),
        (FLAT | {"pyproject.toml": PACKAGE + COMMAND, "README.md": "mine go"}, Reason.ITSELF_ADDED),
        ({"pyproject.toml": PACKAGE, "train.py": TORCH, **IN_SRC}, Reason.ITSELF_ADDED),
        ({"setup.py": SETUP, **IN_SRC}, Reason.NEEDS_ITSELF),
        ({"setup.py": SETUP, "src/train.py": "import mine\n", **IN_SRC}, None),
        ({"pyproject.toml": PACKAGE, "setup.py": "setup()", **IN_SRC}, Reason.NEEDS_ITSELF),
        ({"pyproject.toml": PACKAGE, "hatch_build.py": "", **IN_SRC}, Reason.NEEDS_ITSELF),
        (FLAT | {"README.md": "uv sync"}, Reason.INSTALLS_ITSELF),
        (
            FLAT | {"mine/__init__.py": TORCH + "from ._version import v", "mine/_version.py": ""},
            None,
        ),
        (FLAT | {"tools/train.py": "import mine\n", "README.md": "python -m tools.train"}, None),
        ({"pyproject.toml": PROJECT, **IN_SRC}, None),  # an application's list
    ],
)
def test_a_repository_is_installed_if_needed_and_none_of_its_code_runs(ask, contents, expected):
    asked = ask(contents)
    assert reasons(asked) & OF_ITSELF == {expected} - {None}
    assert ("-e ." in texts(asked)) == (expected is Reason.ITSELF_ADDED)
    status = report_of(answers.solve(asked)).status
    assert (status == "ok") == (expected is not Reason.NEEDS_ITSELF)


def test_without_its_name_a_repository_is_not_installed(ask):
    asked = ask({"pyproject.toml": PACKAGE, **IN_SRC}, without=["My_Lib"])
    assert texts(asked) == {"torch==2.5.1"}


def test_a_package_and_its_commands_are_the_program_beside_a_loose_script(ask):
    contents = {"pyproject.toml": PACKAGE + COMMAND, "mine/cli.py": "import yaml\n", "info.py": ""}
    uses = ask(FLAT | contents).project.uses
    assert {use.module for use in uses if use.need is Need.AT_START} == {"torch", "yaml"}


EXTRAS = {
    "train": ["acme-logger>=2", "my-lib[base]", "flash-attn"],
    "base": ["acme-base"],
    "serve": ["acme-server"],
    "dev": ["acme-linter"],
}
EXTRAS_IN_TOML = "[project.optional-dependencies]\n" + "".join(
    f"{name} = {packages}\n" for name, packages in EXTRAS.items()
)


@pytest.mark.parametrize(
    "packaging",
    [
        {"pyproject.toml": PACKAGE + EXTRAS_IN_TOML},
        {"setup.py": f"{SETUP[:-1]}, extras_require={EXTRAS})"},
    ],
)
@pytest.mark.parametrize(
    ("readme", "code", "added"),
    [
        (
            'pip install -e ".[train,dev]"\npip install .[serve]',
            "",
            {"acme-logger>=2", "acme-base"},
        ),
        ("uv sync --extra serve", "", {"acme-server"}),
        ("pip install my_lib[serve]", "", {"acme-server"}),
        ("pip install -e .\npip install -e .[serve]", "", set()),
        ("", "import acme_logger\n", {"acme-logger>=2"}),
        ("", "def serve():\n    import acme_server\n", set()),
    ],
)
def test_extras_are_taken_as_the_readme_and_the_imports_say(ask, packaging, readme, code, added):
    asked = ask(packaging | {"README.md": readme, "train.py": TORCH + code})
    assert texts(asked) == {"torch==2.5.1", *added}


def test_a_package_of_an_extra_stays_tied_to_its_private_index(ask):
    tie = """
[tool.uv.sources]
acme-server = { index = "acme" }
[[tool.uv.index]]
name = "acme"
url = "https://acme.example/simple"
explicit = true
"""
    asked = ask({"pyproject.toml": PACKAGE + EXTRAS_IN_TOML + tie, "a.py": "import acme_server"})
    ties = [entry.source.packages for entry in asked.project.entries if entry.source]
    assert "acme-server" in texts(asked)
    assert ties == [("acme-server",)]


@pytest.mark.parametrize(
    ("readme", "is_corrected"),
    [
        ("pip install -r requirements.txt\npip install torch==2.2.1+cu121", True),
        ("pip install -r requirements.txt && pip install torch==2.2.1", True),
        ("pip install torch==2.2.1\npip install -r requirements.txt", False),
        ("pip install -r requirements.txt\n# On an H100:\npip install torch==2.2.1", False),
    ],
)
def test_a_command_straight_after_the_list_corrects_it(ask, readme, is_corrected):
    listed = {"torch==2.1.0", "triton==2.1.0"}
    asked = ask({"requirements.txt": "\n".join(listed), "README.md": readme, "a.py": TORCH})
    assert texts(asked) == ({"torch==2.2.1", "triton"} if is_corrected else listed)


def test_a_guide_deep_in_the_docs_gives_the_release_of_an_import(ask):
    guide = {"docs/source/start/quickstart.md": "pip install timm==0.9.2"}
    assert "timm==0.9.2" in texts(ask(FLAT | guide | {"train.py": "import timm\n"}))


@pytest.mark.parametrize("blank", ["{CUDA_VERSION}", "${CUDA}", "cuXXX", "cu{version}"])
def test_the_vendors_index_with_a_blank_for_cuda_is_not_a_private_one(ask, blank):
    readme = f"pip install torch einops --index-url https://vendor.example/pytorch/whl/{blank}"
    assert not [each for each in ask(FLAT | {"README.md": readme}).project.entries if each.source]


def test_a_listed_fork_is_not_overwritten_by_the_original(ask):
    contents = {"requirements.txt": "torch\nbasicsr-fixed\n", "a.py": TORCH + "import basicsr\n"}
    assert texts(ask(contents)) == {"torch", "basicsr-fixed"}


@pytest.mark.parametrize(("module", "is_added"), [("acme", True), ("other", False)])
def test_a_repository_that_the_readme_clones_supplies_its_module(ask, module, is_added):
    readme = "git clone -b v2 https://git.example/a/acme-kit.git\ncd acme-kit\npip install -e .\n"
    asked = ask({"README.md": readme, "train.py": f"{TORCH}import {module}\n"})
    assert ("git+https://git.example/a/acme-kit.git@v2" in texts(asked)) == is_added
    assert (Reason.MODULE_UNKNOWN in reasons(asked)) != is_added


@pytest.mark.parametrize("only_pypi", [True, False])
def test_only_a_well_known_package_is_taken_from_pypi_for_its_git_address(ask, only_pypi):
    known, private = (
        "git+https://git.example/a/diffusers.git@1a2b",
        "git+https://git.example/a/acme",
    )
    contents = {"requirements.txt": f"torch\n{known}\n{private}\n", "a.py": TORCH}
    asked = ask(contents, no_vendor_indexes=only_pypi)
    assert texts(asked) == {"torch", private, "diffusers" if only_pypi else known}
    assert (Reason.TAKEN_FROM_PYPI in reasons(asked)) == only_pypi


@pytest.mark.parametrize(
    ("listed", "code", "is_offered"),
    [
        ("flash-attn", "", True),
        ("flash-attn", "import flash_attn\n", False),
        ("torch-scatter\ntorch-geometric", "", False),
    ],
)
def test_skipping_a_compile_is_offered_if_the_program_starts_without(ask, listed, code, is_offered):
    contents = {"requirements.txt": f"torch==2.5.1\n{listed}\n", "train.py": TORCH + code}
    found = {each.reason for each in answers.solve(ask(contents, no_vendor_indexes=True)).issues}
    assert Reason.COMPILES in found
    assert (Reason.STARTS_WITHOUT in found) == is_offered


@pytest.mark.parametrize(
    ("readme", "is_installed"),
    [
        ("pip install -e ./fork", True),
        ("cd fork\npip install -e .", True),
        ("pip install 'git+https://git.example/a/b.git#subdirectory=fork'", True),
        ("pip install -e forked", False),
    ],
)
def test_a_fork_in_a_subfolder_is_installed_as_the_readme_says(ask, readme, is_installed):
    fork = {"fork/setup.py": "setup(install_requires=['regex'])", "fork/src/peft/__init__.py": ""}
    program = {"requirements.txt": "torch", "train.py": TORCH + "import peft", "README.md": readme}
    added = {"-e ./fork", "regex"} if is_installed else {"peft"}
    assert texts(ask(fork | program)) == {"torch", *added}


def test_projects_of_which_one_imports_the_other_are_one(ask):
    contents = {"README.md": "pip install ./one\npip install ./two"}
    for name, code in (("one", TORCH), ("two", "import space.one\n")):
        contents |= {f"{name}/pyproject.toml": PACKAGE, f"{name}/space/{name}/__init__.py": code}
    assert {"-e ./one", "-e ./two"} <= texts(ask(contents))


def test_the_absent_part_of_a_namespace_is_not_taken_for_the_repositorys_own(ask):
    asked = ask({"space/two.py": TORCH, "train.py": "import space.two\nimport space.one\n"})
    assert {use.module for use in asked.project.uses} == {"torch", "space.one"}


def test_a_script_imports_the_file_beside_it_and_not_the_package_around_it(ask):
    contents = {"score/__init__.py": "import gone", "score/score.py": TORCH}
    asked = ask(contents | {"score/demo.py": "from score import Score"})
    assert {use.module for use in asked.project.uses if use.need is Need.AT_START} == {"torch"}


def test_a_gpu_package_keeps_its_extras(ask):
    asked = ask({"requirements.txt": "vllm[audio]==0.8.5\n", "train.py": TORCH})
    assert "vllm[audio]==0.8.5" in {pin.spec for pin in answers.solve(asked).recipe.pip}
