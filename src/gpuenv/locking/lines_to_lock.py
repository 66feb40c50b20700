"""The lines of a project that are locked beside a stack, as far as they can be installed."""

from gpuenv.locking import pins
from gpuenv.locking.carried import ProjectLines, project_lines, without_vendors
from gpuenv.locking.project_indexes import project_indexes
from gpuenv.locking.stack_lock import Context, target_of
from gpuenv.locking.unlocked import without_secrets
from gpuenv.model.issue import Issue, Reason
from gpuenv.network.http import redacted_url
from gpuenv.projects.project import Project
from gpuenv.rules.observations import observed
from gpuenv.rules.verdict import Verdict
from gpuenv.tools.fetcher import Fetcher
from gpuenv.tools.wheels import WheelTarget


class LinesToLock:
    """Gives a project's lines for each stack that is tried."""

    def __init__(self, project: Project | None, context: Context) -> None:
        """Store the project. Its indexes are not asked until a release is looked up."""
        self._project, self._context = project, context
        self._fetcher: Fetcher | None = None

    def for_stack(self, solved: Verdict) -> tuple[ProjectLines, list[Issue]]:
        """Return the project's lines to lock with a stack, and notes on those that changed.

        A repository's pins that cannot be installed move to the nearest release that can.
        """
        assert solved.solution
        given, notes = self.allowed(solved)
        if self._project and self._project.is_repository:
            target = WheelTarget(target_of(solved), solved.solution.python or "3.0")
            moved = pins.replacements(given.pip, target, self.releases(given))
            if moved:
                notes.append(observed(Reason.NEAREST_RELEASES, replacements=moved))
            new = {replacement.old: replacement.new for replacement in moved}
            given = given._replace(pip=tuple(new.get(text, text) for text in given.pip))
        return given, notes

    def allowed(self, solved: Verdict) -> tuple[ProjectLines, list[Issue]]:
        """Return the project's lines, without those that --no-vendor-indexes rules out."""
        if not self._context.no_vendor_indexes:
            return project_lines(self._project, solved), []
        users_own = {
            redacted_url(url).rstrip("/") for url in self._context.work.settings.index_urls
        }
        given, dropped, lost_packages = without_vendors(
            self._project, solved, lambda url: redacted_url(url).rstrip("/") in users_own
        )
        given = given._replace(unwanted=_downloaders(solved))
        notes = []
        if dropped:
            reason = Reason.PACKAGES_LEFT_OUT if lost_packages else Reason.INDEXES_LEFT_OUT
            names = [without_secrets(text) for text in dropped]
            notes.append(observed(reason, names=names, packages=lost_packages))
        notes += [observed(Reason.NVCC_LEFT_OUT, spec=spec) for spec in given.unwanted]
        return given, notes

    def releases(self, given: ProjectLines) -> pins.Releases:
        """Return a lookup of releases on the project's indexes, and not only on the user's."""
        if not self._fetcher:
            places = project_indexes(given, self._context.home, self._context.work)
            self._fetcher = places.fetcher(fresh=self._context.fresh)
        return self._fetcher.releases


def _downloaders(solved: Verdict) -> tuple[str, ...]:
    """Return the stack's conda specs that download from NVIDIA as they are installed."""
    return tuple(
        issue.facts["spec"] for issue in solved.issues if issue.reason is Reason.NVCC_DOWNLOAD
    )
