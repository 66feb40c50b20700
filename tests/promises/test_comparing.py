"""The comparisons let additions through and catch breaks. Without that, the rest proves nothing."""

from copy import deepcopy

import pytest
from promises.comparing import breaks, installs
from promises.world import RELEASED, stored

REPORT = next(c["json"] for c in stored("answers.jsonl") if c["name"] == "check wrong CUDA")
NOTE = {"code": "new", "severity": "note", "message": "More."}


@pytest.mark.parametrize(
    ("change", "is_break"),
    [
        (lambda report: report.update(added=[]), False),
        (lambda report: report["findings"].append(NOTE), False),
        (lambda report: report["findings"][0].update(message="Other words."), False),
        (lambda report: report["stack"]["frameworks"][0].update(evidence="other"), False),
        (lambda report: report["alternatives"][0].update(args=["solve"]), False),
        (lambda report: report["machine"].pop("glibc"), True),
        (lambda report: report.update(status="risky"), True),
        (lambda report: report.update(schema="1"), True),
        (lambda report: report["findings"][0].update(code="other"), True),
        (lambda report: report["findings"][0].update(message=None), True),
        (lambda report: report["findings"].insert(0, NOTE), True),
        (lambda report: report["findings"].append(NOTE | {"severity": "warning"}), True),
        (lambda report: report["stack"]["cuda"].update(version="10.2"), True),
        (lambda report: report["alternatives"][0].pop("cost"), True),
        (lambda report: report["alternatives"].clear(), True),
    ],
)
def test_a_change_to_a_report(change, is_break):
    changed = deepcopy(REPORT)
    change(changed)
    assert bool(breaks(REPORT, changed)) == is_break


@pytest.mark.parametrize("name", ["tf.yml", "tf.txt", "tf.Dockerfile"])
def test_a_file_is_compared_by_its_pins_and_not_by_its_comments(name):
    text = (RELEASED / "files" / name).read_text("utf-8")
    assert installs(name, text.replace("# ", "# Other words. ")) == installs(name, text)
    assert installs(name, text.replace("==1.14.0", "==1.15.0")) != installs(name, text)
