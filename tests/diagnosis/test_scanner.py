"""Logs as they come: the same message is found in each, on the right line."""

import gzip
import json
import textwrap
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuenv.diagnosis import reader
from gpuenv.diagnosis.facts import values_of
from gpuenv.diagnosis.reader import BLOCK, OVERLAP, read_blocks, to_blocks
from gpuenv.diagnosis.scanner import scan
from gpuenv.diagnosis.signatures import load_signatures
from gpuenv.errors import InputError
from gpuenv.index.load import shipped_index

MESSAGE = (
    "E tensorflow/stream_executor/cuda/cuda_dnn.cc:359] Loaded runtime CuDNN library: 8.0.5 but "
    "source was compiled with: 8.1.0.  CuDNN library needs to have matching major version and "
    "equal or higher minor version. If using a binary install, upgrade your CuDNN library."
)
VERSIONS = {"cudnn": "8.0.5", "built_cudnn": "8.1.0"}
NOISE = b"epoch 1 step 20 loss=0.25 lr=1e-4\n"


@pytest.fixture
def find(tmp_path):
    def find(data, signature="xla-cudnn-mismatch"):
        path = tmp_path / "run.log"
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        hits = scan(read_blocks(path), load_signatures(shipped_index()))
        return [hit for hit in hits if hit.signature.id == signature]

    return find


def cut(text, width):
    return [text[start : start + width] for start in range(0, len(text), width)]


SHAPES = {
    "colours": MESSAGE.replace("8.0.5", "\x1b[1;36m8.0\x1b[0m.\x1b[1;36m5\x1b[0m"),
    "progress bar": " 30%|██▉  | 319/1075\r 31%|███  | 320/1075 [00:56<02:08]" + MESSAGE,
    "words wrapped": textwrap.fill(MESSAGE, 40),
    "in a box": "\n".join(f"│ {line:40} │" for line in textwrap.wrap(MESSAGE, 40)),
    "no-break spaces": MESSAGE.replace(" ", "\xa0"),
    "crlf": textwrap.fill(MESSAGE, 60).replace("\n", "\r\n"),
    "notebook": json.dumps({"cells": [{"traceback": ["\x1b[0;31m" + textwrap.fill(MESSAGE)]}]}),
    "gzip": gzip.compress(NOISE * 9000) + gzip.compress(MESSAGE.encode()),
    "utf-16 after ascii": NOISE * 200 + MESSAGE.encode("utf-16"),
    **{
        encoding: f"开始训练\r\n{MESSAGE}\r\n".encode(encoding)
        for encoding in ("gbk", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-8-sig")
    },
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_message_is_found_in_any_shape(find, shape):
    assert [values_of(hit) for hit in find(SHAPES[shape])] == [VERSIONS]


@pytest.mark.parametrize("width", range(40, 125, 3))
def test_lines_cut_inside_a_word_or_a_number(find, width):
    (hit,) = find("start\n" + "\n".join(cut(MESSAGE, width)))
    assert (values_of(hit), hit.line) == (VERSIONS, 2 + MESSAGE.index("Loaded") // width)


@pytest.mark.parametrize(
    "prefix",
    [
        "[rank3]: ",
        "[1,0]<stderr>:",
        " 3: ",
        "trainer-1  | ",
        "(RayWorker pid=77, ip=10.0.0.2) ",
        "2024-07-01T14:46:32.655769Z stderr F [rank0]: ",
        "#12 3.456 ",
        "> ",
    ],
)
@pytest.mark.parametrize("noise_after", [0, 4 * BLOCK // len(NOISE)])
def test_a_prefix_on_every_part_of_a_wrapped_line(find, prefix, noise_after):
    log = "".join(f"{prefix}{line}\n" for line in textwrap.wrap(MESSAGE, 30))
    assert [values_of(hit) for hit in find(log.encode() + NOISE * noise_after)] == [VERSIONS]


@pytest.mark.parametrize("edge", [BLOCK - OVERLAP, BLOCK, 2 * BLOCK])
@pytest.mark.parametrize("filler", [NOISE, b"x "])
def test_a_message_across_the_edge_of_a_block(find, edge, filler):
    count = (edge - 90) // len(filler)
    (hit,) = find(filler * count + MESSAGE.encode() + filler * (3 * BLOCK // len(filler)))
    assert (values_of(hit), hit.line) == (VERSIONS, 1 + count * filler.count(b"\n"))


@pytest.mark.parametrize("start", ["a\rb\r", "a\r\nb\r\n", "a\n1%\r2%\r3%\n"])
def test_lines_are_numbered_as_an_editor_would(find, start):
    assert [hit.line for hit in find(start + MESSAGE)] == [3]


def test_chinese_is_quoted_as_written(find):
    (hit,) = find("训练失败: CUDA out of memory\n".encode("gbk"), "out-of-memory")
    assert hit.quote == "训练失败: CUDA out of memory"


def test_a_quote_holds_no_control_character_or_credential(find):
    line = "\x1b]0;title\x07\x1bc\x08\x9b\u202e https://me:secret@host/ CUDA out of memory\x07"
    (hit,) = find(line, "out-of-memory")
    assert hit.quote == "c https://host/ CUDA out of memory"


@pytest.mark.parametrize("margin", ["    206         ", "│   206 │   │   ", "    raise Error("])
def test_source_code_in_a_traceback_is_no_message(find, margin):
    assert not find(margin + '"Cannot re-initialize CUDA in forked subprocess. "', "forked")


def test_a_near_miss_on_every_line_hides_no_message_at_the_end(find):
    miss = b"libfoo.so: cannot open shared object file " + b"." * 4000 + b"\n"
    log = miss * (45 * BLOCK // len(miss)) + b"libcudnn.so.8: cannot open shared object file"
    assert [hit.holes for hit in find(log, "library-not-found")] == [{"library": "libcudnn.so.8"}]


def test_a_message_in_the_middle_of_a_line_that_repeats_itself(find):
    half = b"step 10 of 20, " * (3 * BLOCK // 15)
    assert [values_of(hit) for hit in find(half + MESSAGE.encode() + half)] == [VERSIONS]


def test_short_wording_is_found_deep_in_a_log_with_the_facts_beside_it(find):
    half = NOISE * (45 * BLOCK // len(NOISE))
    log = half + b"torch==2.1.0\nstd::bad_alloc\n" + half[: 4 * BLOCK]
    assert find(log, "host-memory") and find(log, "torch-version")


def test_memory_does_not_grow_with_a_line(find):
    find(MESSAGE)
    tracemalloc.start()
    pieces = (b"#" * BLOCK if n else MESSAGE.encode() for n in reversed(range(200)))
    hits = scan(to_blocks(pieces), load_signatures(shipped_index()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(len(hit.quote) for hit in hits) < 500
    assert peak < 40 * BLOCK


@pytest.mark.parametrize("data", [NOISE * 9000, gzip.compress(NOISE * 9000)], ids=["plain", "gzip"])
def test_the_size_limit(find, monkeypatch, data):
    monkeypatch.setattr(reader, "LIMIT", BLOCK)
    with pytest.raises(InputError, match="larger than the limit"):
        find(data)


def test_what_cannot_be_read_is_named(find, tmp_path):
    for path in (tmp_path / "absent.log", tmp_path):
        with pytest.raises(InputError, match="cannot read"):
            list(read_blocks(path))
    with pytest.raises(InputError, match="cannot read"):
        find(b"\x1f\x8bnot gzip at all")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.binary(max_size=200) | st.just(MESSAGE.encode()), max_size=5))
def test_any_bytes_give_printable_quotes(pieces):
    for hit in scan(to_blocks(pieces), load_signatures(shipped_index())):
        assert not any(char < " " or "\x7f" <= char <= "\x9f" for char in hit.quote)
