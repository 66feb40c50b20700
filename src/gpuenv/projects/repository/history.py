"""When a repository's code was last worked on, by its git history."""

import logging
import os
import shutil
import subprocess
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

log = logging.getLogger(__name__)

MAX_SECONDS = 10
_MOST_COMMITS = 40
_PAUSE = timedelta(days=270)
_FEW_DAYS = 2  # of work after a pause: a merged typo or a bot's update, which nobody ran
_PATHS = ("*.py", "*.ipynb", "*.cu", "*requirement*.txt", "*environment*.y*ml", "pyproject.toml")
# A repository's own settings can name programs, for signatures and to fetch what a clone lacks.
_SETTINGS = ("log.showSignature=false", "log.follow=false", "core.fsmonitor=false")
_VARIABLES = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}


class History(NamedTuple):
    day: str
    is_whole: bool  # False for a shallow clone, whose one commit may be much later than its code


def last_worked_on(folder: Path) -> History | None:
    commits = _git(folder, "log", f"-{_MOST_COMMITS}", "--format=%as", "--no-patch", "--", *_PATHS)
    try:
        days = sorted(set(map(date.fromisoformat, commits)), reverse=True)
    except ValueError:
        return None
    if not days:
        return None
    last = days[0]
    for later, earlier in pairwise(days[: _FEW_DAYS + 1]):
        if later - earlier > _PAUSE:
            last = earlier
    is_cut = len(commits) == 1 and _git(folder, "rev-parse", "--is-shallow-repository") == ["true"]
    return History(last.isoformat(), not is_cut)


def _git(folder: Path, *arguments: str) -> list[str]:
    """The words that it prints. There are none without git, or outside a repository."""
    program = shutil.which("git")
    if not program or Path(program).absolute().parent == folder.absolute():
        return []
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            [program, "-C", str(folder), "--no-pager", *settings, *arguments],
            env=variables | _VARIABLES,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=MAX_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        log.debug("no history for %s: %s", folder, error)
        return []
    return done.stdout.decode(errors="replace").split()
