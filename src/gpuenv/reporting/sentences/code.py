"""Sentences about a repository's code: where it starts, and what it needs in order to run."""

from gpuenv.model.issue import ERROR, NOTE, Issue, Reason
from gpuenv.reporting.names import fact_in_words
from gpuenv.reporting.wording import Sentences
from gpuenv.rules.code_needs import can_path_meet
from gpuenv.text import listed_briefly

_MOST_NAMES = 8
_WHY_ADDED = {
    Reason.IMPORTS_ADDED: "the code imports them",
    Reason.INSTRUCTED_ADDED: "its instructions install them",
    Reason.IMPLIED_ADDED: "the parts of other packages that it uses need them",
}


def _names_lacking(issue: Issue) -> str:
    """Return the names that a release lacks, each with a line that uses it."""
    places: dict[str, str] = {}
    for lack in issue.facts["lacks"]:
        name = f"{lack.use.dotted}({lack.keyword}=)" if lack.keyword else lack.use.dotted
        places.setdefault(name, lack.use.where)
    names = listed_briefly((f"{name} ({where})" for name, where in places.items()), _MOST_NAMES)
    subject = str(issue.facts["subject"])
    if issue.facts["required"]:
        subject += f" needs {issue.facts['required']} or later, which"
    if issue.severity == ERROR:
        return f"{subject} lacks what the program uses: {names}."
    if issue.severity == NOTE:
        return f"{subject} lacks names in code that does not seem to run: {names}."
    return f"{subject} lacks what the program may use: {names}."


def _python_2(issue: Issue) -> str:
    """Return where the code is for Python 2, and how to convert it."""
    places = listed_briefly(issue.facts["places"], 4)
    if issue.severity == NOTE:
        return f"Some other scripts are for Python 2: {places}. `2to3 -w FILE` converts one."
    outcome = "cannot run it" if issue.severity == ERROR else "may stop at"
    return (
        f"The code is for Python 2, and Python 3 {outcome}: {places}. Convert it with"
        " `2to3 -w .` (part of Python up to 3.12, or `uvx fissix -w .`), and then change each /"
        " between whole numbers to //."
    )


def _idiom_outdated(issue: Issue) -> str:
    """Return where the code has an outdated way of writing, and what to do about it."""
    idiom, places = issue.facts["idiom"], listed_briefly(issue.facts["places"], 3)
    return f"The code has {idiom.what}: {places}. {idiom.advice}"


def _entry_points_read(issue: Issue) -> str:
    """Return the scripts that are taken for the program."""
    files = listed_briefly(map(str, issue.facts["files"]), 4)
    return f"Assumed that you will run {files}. If not, give --entry."


def _module_unknown(issue: Issue) -> str:
    """Return the modules that the program needs and that nothing is known to provide."""
    imports = listed_briefly(f"{use.top} ({use.where})" for use in issue.facts["imports"])
    who = "The program" if issue.reason is Reason.MODULE_UNKNOWN else "One of the main scripts"
    return f"{who} imports {imports}, for which no package is known. Name the packages with --with."


def _needed_left_out(issue: Issue) -> str:
    """Return the packages that are not installed although the program imports them."""
    packages = issue.facts["packages"].items()
    names = listed_briefly(f"{name} ({use.where})" for name, use in packages)
    if issue.reason is Reason.NEEDED_DROPPED:
        return f"The program cannot start until you install what the lock lacks: {names}."
    return (
        f"--without leaves out what the program imports: {names}. Unless another package brings"
        " that, install it yourself."
    )


def _added(issue: Issue) -> str:
    """Return the packages that no dependency file lists, each with the line that needs it."""
    packages = [f"{entry.text} ({entry.where})" for entry in issue.facts["entries"]]
    return f"Added, because {_WHY_ADDED[issue.reason]}: {fact_in_words(packages)}."


def _why_itself(issue: Issue) -> str:
    """Return what in a repository works only once that is installed."""
    facts = issue.facts
    if use := facts.get("use"):
        return f"{use.where} imports {use.module}, which Python finds"
    if "folder" in facts:
        return f"Python finds the package in {facts['folder']}"
    if "asker" in facts:
        return f"{facts['asker']} finds its version"
    return f"The command {facts['command']} exists"


def _needs_itself(issue: Issue) -> str:
    """Return why the repository has to be installed, and how to ask for that."""
    why = f"{_why_itself(issue)} only once the repository is installed."
    if issue.severity != ERROR:
        return f"{why} To allow its setup code to run, add `--with .`"
    if not can_path_meet(issue.facts):
        return f"{why} Add `--with .`, or `--without .` if you will install it yourself."
    return f"{why} Add `--with .`, or `--without .` if you will set PYTHONPATH."


def _itself_declined(issue: Issue) -> str:
    """Return what is left to a user who does not want the repository installed."""
    otherwise = ", or is on Python's path" if can_path_meet(issue.facts) else ""
    return f"{_why_itself(issue)} only once the repository is installed{otherwise}."


def _itself_added(issue: Issue) -> str:
    """Return why the repository is installed, and how to prevent that."""
    return (
        f"{_why_itself(issue)} only once the repository is installed, so it is, in editable form."
        f" `--without {issue.facts['name']}` prevents that."
    )


SENTENCES: Sentences = {
    Reason.IDIOM_OUTDATED: _idiom_outdated,
    Reason.NAMES_LACKING: _names_lacking,
    Reason.PYTHON_2: _python_2,
    Reason.ENTRY_POINTS_READ: _entry_points_read,
    Reason.MODULE_UNKNOWN: _module_unknown,
    Reason.SCRIPTS_MODULE_UNKNOWN: _module_unknown,
    Reason.NEEDED_DECLINED: _needed_left_out,
    Reason.NEEDED_DROPPED: _needed_left_out,
    Reason.ITSELF_DECLINED: _itself_declined,
    Reason.SCRIPT_ON_OTHER_FRAMEWORK: "{script} computes with {framework.title}, which gets no"
    " GPU here. Name the script that you will run, as in `--entry {script}`",
    Reason.EXAMPLE_UNMET: "The instructions run {script}, which also needs {packages}. To get that,"
    " add `--entry {script}`",
    Reason.NEEDS_ITSELF: _needs_itself,
    Reason.ITSELF_ADDED: _itself_added,
    Reason.TAKEN_FROM_PYPI: "With --no-vendor-indexes, PyPI's release takes the place of a git"
    " address, and may differ from it: {packages}.",
    Reason.STARTS_WITHOUT: "The program starts without {package}, though a part of it may need"
    " that. To skip compiling it, add `--without {package}`",
    **dict.fromkeys(_WHY_ADDED, _added),
    Reason.WITHOUT_DEPENDENCIES: "Installed without their own dependencies, as the instructions"
    " say: {packages}. A file that `solve` writes has them as comments.",
    Reason.GUESSES_LEFT_OUT: "Not added, because the program can do without them and they compile"
    " or restrict many versions: {packages}. Add one with --with.",
    Reason.OTHER_LIST_TAKEN: "The framework in {passed_over} does not run on this machine, so"
    " {taken} is used instead.",
    Reason.HISTORY_UNREAD: "Its git history could not be read ({why}), so its age may be wrong."
    " Give its date with --as-of.",
}
