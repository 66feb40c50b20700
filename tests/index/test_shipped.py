"""The shipped records are sound, and layers over them behave."""

import json
from itertools import product

import pytest
from support.answers import rows_of, solve

from gpuenv.index import records
from gpuenv.index.load import shipped_index
from gpuenv.index.store import SHIPPED, read_file
from gpuenv.index.tables import TABLES, key_of
from gpuenv.index.validate import check_rows
from gpuenv.model.machine import Gpu, Machine
from gpuenv.rules.driver import ceiling
from gpuenv.rules.kernels import runs_on
from gpuenv.rules.libraries import file_name
from gpuenv.specs import make_manifest

INDEX = shipped_index()
FILES = [
    p for p in sorted(SHIPPED.rglob("*.jsonl")) if p.stem in TABLES or p.parent.name == "builds"
]


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(SHIPPED)))
def test_shipped_files_pass_the_checks_on_users_files(path):
    name = f"builds/{path.stem}" if path.parent.name == "builds" else path.stem
    assert check_rows(name, read_file(path)[1], path)


@pytest.mark.parametrize(
    "path", sorted(SHIPPED.glob("curated/*.jsonl")), ids=lambda path: path.stem
)
def test_no_curated_row_hides_another_of_its_file(path):
    keys = [repr(key_of(TABLES[path.stem], row)) for row in read_file(path)[1]]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize("framework", INDEX.main_frameworks)
def test_every_build_is_complete(framework):
    builds = INDEX.builds(framework)
    assert builds
    for build in builds:
        assert build.source and build.pythons and build.cuda in INDEX.toolkits, build
        assert build.sass or build.ptx, build


def test_a_known_fault_depends_on_one_choice_at_most():
    """The search judges pairs, so it could not steer around a fault among three."""
    for quirk in INDEX.quirks:
        choices = {"cuda" if key == "provider" else key for key in quirk.when}
        assert quirk.source
        assert quirk.is_remedy or len(choices & {"cuda", "cudnn", "nccl", "python"}) <= 1, quirk.id


@pytest.mark.parametrize(
    ("os", "driver", "banner", "expected"),
    [
        ("linux", "418.87.01", None, "10.1"),
        ("linux", "430.14", "10.2", "10.1"),
        ("linux", "470", None, "11.4"),
        ("linux", "535.104.05", "12.0", "12.0"),
        ("linux", "550.54", None, "12.4"),
        ("linux", "565.57.01", "12.7", "12.7"),
        ("linux", "387.26", None, "9.0"),
        ("linux", "700.10", "14.2", "14.2"),
        ("linux", None, None, None),
        ("windows", "446.14", "11.0", "10.2"),
        ("windows", "472.50", None, "11.4"),
        ("wsl", "526.47", "12.0", "11.8"),
    ],
)
def test_the_ceiling(os, driver, banner, expected):
    assert ceiling(Machine(os, driver=driver, max_cuda=banner), INDEX) == expected


@pytest.mark.parametrize(
    ("sass", "ptx", "cc", "expected"),
    [
        ("7.0", "", "7.5", "native"),
        ("8.6", "", "8.0", None),
        ("10.0", "", "12.0", None),
        ("7.0", "7.0", "8.6", "jit"),
        ("", "7.0", "6.1", None),
        ("9.0a", "9.0a", "10.0", None),
        ("10.0a", "", "10.3", None),
        ("10.0f", "", "10.3", "native"),
        ("", "10.0f", "12.0", None),
        ("8.0", "", "8.7", None),
        ("8.7", "", "8.9", None),
    ],
)
def test_what_code_runs_where(sass, ptx, cc, expected):
    assert runs_on(sass.split(), ptx.split(), cc, INDEX) == expected


def solved_with(tmp_path, *lines):
    (tmp_path / "builds").mkdir()
    (tmp_path / "builds" / "torch.jsonl").write_text("\n".join(lines))
    index = shipped_index([tmp_path])
    return solve(make_manifest(index, ["torch==2.4.1"]), Machine(gpus=(Gpu(None, "8.0"),)), index)


ROW = {"framework": "torch", "package": "torch", "version": "2.4.1", "release": "2.4.1"}
ROW |= {"os": "linux", "arch": "x86_64", "cuda": "12.1"}


def test_a_later_layer_replaces_only_the_fields_that_it_gives(tmp_path):
    report = solved_with(tmp_path, '{"format": 1}', json.dumps({**ROW, "pythons": ["3.9"]}))
    assert (report.stack.python, report.stack.cudnn.version) == ("3.9", "9.1.0.70")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([], "not one JSON record a line"),
        (['{"format": 2}'], "format 2"),
        ([json.dumps(ROW)], "must begin with"),
        (['{"format": 1}', "", '{"framework": "to'], "(line 3)"),
        (['{"format": 1}', "[]"], "not an object"),
        (['{"format": 1}', json.dumps({**ROW, "sass": "8.0"})], "sass cannot be"),
        (['{"format": 1}', json.dumps({**ROW, "release": "new"})], "record 1"),
        (['{"format": 1}', json.dumps({**ROW, "index_url": "https://a\n-r x"})], "index_url"),
    ],
)
def test_a_damaged_layer_is_reported_and_skipped(tmp_path, lines, cause):
    report = solved_with(tmp_path, *lines)
    assert report.status == "ok"
    assert any(cause in finding.message for finding in report.findings)


def test_the_toolkits_file_names_are_those_that_the_binaries_load():
    compared = 0
    for framework in INDEX.frameworks.values():
        for build, stem in product(INDEX.builds(framework.name), framework.same_soname):
            names = [
                name for name in build.loads if name.startswith((f"lib{stem}.so.", f"{stem}64_"))
            ]
            if names:
                assert file_name(INDEX.toolkits[build.cuda], stem, build.os) in names, build
                compared += 1
    assert compared > 300


def test_a_build_that_a_skipped_file_may_hold_is_unknown(tmp_path):
    solved_with(tmp_path, "damaged")
    for index, status in ((shipped_index([tmp_path]), "unknown"), (INDEX, "fails")):
        assert solve(make_manifest(index, ["torch==2.4.1+acme"]), Machine(), index).status == status


def test_no_library_is_lost_in_the_merge():
    rows = (row for folder in ("curated", "measured") for row in rows_of(f"{folder}/libraries"))
    read = (library for name in ("cuda", "cudnn", "nccl") for library in INDEX.libraries(name))
    assert {library.key for library in read} == {records.Library(**row).key for row in rows}
