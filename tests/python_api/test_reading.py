"""Reading names, keywords, uses and version checks from small real wheels."""

import zipfile
from textwrap import dedent

import pytest
from packaging.version import Version
from support.index_server import IndexServer, wheel

from gpuenv.errors import InputError
from gpuenv.network import settings
from gpuenv.python_api.api import Api
from gpuenv.python_api.catalog import Catalog
from gpuenv.python_api.contents import InMemory, Installed, LocalWheel
from gpuenv.python_api.scanning import When
from gpuenv.python_api.search import nearest_with
from gpuenv.python_api.uses import checks_of, uses_of
from gpuenv.tools.workspace import Workspace

LIBRARY = {
    "lib/__init__.py": """
        from ._core import *
        from . import lazy as renamed
        from ._core import Child as Alias
        _table = ["dropped"]
        _former = {name: "gone" for name in _table}
        _table = ["kept"]
        _deprecated = {name: 1 for name in _table}
        def __getattr__(name):
            if name in _deprecated:
                return _deprecated[name]
            if name in _former:
                raise AttributeError(name)
            raise AttributeError(name)
    """,
    "lib/_core.py": '''
        from lib import *
        __all__ = ["load", "anything", "symeig", "Child"]
        def load(path, *,
                 strict=True
        ):
            """Text that looks like code:
        def hidden(): ...
            """
        def anything(**options): ...
        def symeig(matrix):
            raise RuntimeError("This function was removed")
        def private(): ...
        class Base:
            def __init__(self, size):
                self.size = size
            def abstract(self):
                raise NotImplementedError
        class Child(Base): ...
    ''',
    "lib/lazy.py": """
        import sys
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            from ._core import *
        else:
            sys.modules[__name__] = _LazyModule(__name__)
    """,
    "lib/forwarding.py": "def __getattr__(name):\n    return getattr(other, name)",
    "lib/fast.cpython-311-x86_64-linux-gnu.so": "",
    "lib/fast.pyi": "def run(steps: int) -> None: ...",
    "lib/opaque.abi3.so": "",
    "lib/made_pb2.py": "_globals = globals()\nbuild(_globals)",
    "lib/broken.py": "print 'old'",
}


def api_of(files):
    return Api(InMemory({path: dedent(text) for path, text in files.items()}))


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("load", True),
        ("private", False),
        ("_core.private", True),
        ("_core.hidden", False),
        ("symeig", False),
        ("kept", True),
        ("dropped", False),
        ("renamed.load", True),
        ("lazy.absent", False),
        ("Alias.abstract", True),
        ("Alias.size", True),
        ("Alias.absent", False),
        ("fast.run", True),
        ("fast.absent", False),
        ("opaque", True),
        ("opaque.anything", None),
        ("forwarding.anything", None),
        ("made_pb2.Message", None),
        ("broken.anything", None),
    ],
)
def test_whether_a_name_exists(name, answer):
    assert api_of(LIBRARY).has(f"lib.{name}") is answer


@pytest.mark.parametrize(
    ("name", "keyword", "answer"),
    [
        ("load", "strict", True),
        ("load", "mode", False),
        ("anything", "mode", None),
        ("Child", "size", True),
        ("Child", "mode", False),
        ("fast.run", "steps", True),
        ("opaque.run", "steps", None),
    ],
)
def test_whether_a_keyword_is_taken(name, keyword, answer):
    assert api_of(LIBRARY).takes(f"lib.{name}", keyword) is answer


def test_uses_are_told_apart_by_when_they_happen():
    start = """
        import frame as fw
        from . import loaded
        try:
            from frame import tried
            from . import optional
        except ImportError:
            pass
        if fw.new_enough:
            fw.conditional
        def later():
            return fw.ops.call(fw.inner(1, deep=2), mode="a, b=c")
        def careful():
            if hasattr(fw, "maybe"):
                fw.maybe()
    """
    files = {
        "app/__init__.py": start,
        "app/loaded.py": "import frame\nclass Model(frame.Module): ...",
        "app/optional.py": "from frame import extra",
        "app/for_users.py": "from frame import elsewhere",
    }
    uses = {use.name.removeprefix("frame."): use for use in uses_of(api_of(files))}
    assert {name: use.when for name, use in uses.items()} == {
        **dict.fromkeys(["frame", "Module", "new_enough"], When.IMPORT),
        **dict.fromkeys(["ops.call", "inner", "elsewhere"], When.LAZY),
        **dict.fromkeys(["tried", "conditional", "extra"], When.GUARDED),
    }
    assert uses["ops.call"].keywords == ("mode",)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("if parse(fw.__version__) < parse('2.6'):\n    raise ImportError", [(">=2.6", 0)]),
        ("assert (3, 0) > parse(fw.__version__)", [("<3.0", 0)]),
        ("if parse(fw.__version__) < parse('2.6'):\n    warn('old')", []),
        ("if fast and parse(fw.__version__) < parse('2.6'):\n    raise ImportError", []),
        (
            "on = parse(frame_version) >= parse('2.1')\nif not on:\n    log('Disabling it')",
            [(">=2.1", 0)],
        ),
        ("def f():\n    if V(fw.__version__) < V('2.2'):\n        raise E\nf()", [(">=2.2", 0)]),
        ("def f():\n    if V(fw.__version__) < V('2.2'):\n        raise E\n", [(">=2.2", 2)]),
    ],
)
def test_version_checks(source, expected):
    checks = checks_of(api_of({"app/__init__.py": f"import frame as fw\n{source}\n"}))
    assert [(check.allowed, check.when) for check in checks] == expected
    assert all(check.module == "frame" for check in checks)


def test_modules_that_a_package_loads_by_listing_its_folder_are_imported_with_it():
    start = "modules = [import_module(name) for name in listdir(here)]"
    uses = uses_of(api_of({"app/__init__.py": start, "app/part.py": "import frame"}))
    assert [(use.name, use.when) for use in uses] == [("frame", When.IMPORT)]


def test_a_wheel_and_its_installed_files_agree(tmp_path):
    name, data = wheel("lib", "1.0", requires=['six; extra == "old"'], files={"lib.py": "x = 1"})
    (tmp_path / name).write_bytes(data)
    zipfile.ZipFile(tmp_path / name).extractall(tmp_path / "site")
    for contents in (LocalWheel(tmp_path / name), Installed(tmp_path / "site", "Lib")):
        api = Api(contents)
        assert (api.top_level, api.has("lib.x"), api.has("lib.y")) == (("lib",), True, False)
        assert [(extra, each.name) for extra, each in api.requirements()] == [("old", "six")]


@pytest.mark.parametrize("ranges", [True, False])
def test_the_nearest_release_is_found_and_cached(ranges, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUENV_CACHE_DIR", str(tmp_path))
    with IndexServer(ranges=ranges) as server:
        server.add_sdist("lib", "0.1", {"src/lib/__init__.py": "ancient = 1"})
        for minor in range(12):
            source = "def load(path, mode): ..." if minor < 5 else "def load(path): ..."
            server.add_wheel("lib", f"1.{minor}", files={"lib/__init__.py": source})
        server.add_file("lib", "lib-2.0-py3-none-any.whl", b"not a zip")

        def catalog():
            return Catalog(Workspace(settings.Settings(index_url=server.index_url)))

        start = Version("1.11")
        assert nearest_with(catalog(), "lib", "lib.ancient", start) == Version("0.1")
        assert nearest_with(catalog(), "lib", "lib.never", start) is None
        with pytest.raises(InputError):
            catalog().api("lib", Version("2.0"))
        among = [release.version for release in catalog().releases("lib")][:-1]
        server.requests.clear()
        assert nearest_with(catalog(), "lib", "lib.load", start, "mode", among) == Version("1.4")
        assert server.requests == []


def test_the_odd_wheel_for_a_new_python_does_not_stand_for_its_release(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUENV_CACHE_DIR", str(tmp_path))
    with IndexServer() as server:
        for python, base in (("cp39", "1.0"), ("cp310", "1.0"), ("cp312", "2.0")):
            tag = f"{python}-{python}-manylinux1_x86_64"
            server.add_wheel("lib", "1.0", tag=tag, requires=[f"base=={base}"])
        catalog = Catalog(Workspace(settings.Settings(index_url=server.index_url)))
        [(_, required)] = catalog.api("lib", Version("1.0")).requirements()
        assert str(required) == "base==1.0"


@pytest.mark.parametrize(("names", "has"), [("computed()", None), ("['float']", True)])
def test_a_builtin_that_a_module_imports_may_be_for_its_own_use(names, has):
    inner = f"from builtins import float\n__all__ = {names}"
    api = api_of({"lib/__init__.py": "from .inner import *", "lib/inner.py": inner})
    assert api.has("lib.float") is has
