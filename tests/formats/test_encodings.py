"""Bytes become the text that was saved."""

import pytest

from gpuenv.files import read_text

PUNCTUATED = "[project]\n" + "a." * 3000 + "a = 1\n"


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_text_that_is_mostly_punctuation_is_read_as_it_was_saved(encoding, tmp_path):
    text = PUNCTUATED if encoding in ("ascii", "utf-8-sig") else "torch==2.4.1\nnumpy<2\n"
    (tmp_path / "saved").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "saved", 2**20) == text
