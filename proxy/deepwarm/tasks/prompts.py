"""What the agent is told in each pass, and what the oracle is told of a pass."""

from collections.abc import Iterable

from deepwarm.tasks.affected import Affected
from deepwarm.tasks.tree.readable_files import readable_diff
from deepwarm.tasks.work import Work
from deepwarm.text.display import at_most, clipped, printable

REVIEW_TASK = "Review the work on this branch, and put right what is wrong with it."
LOOK_AGAIN = (
    "Read the work as a careful reviewer would. Look for bugs, for parts of the task that are "
    "missing, and for changes that it does not need. Fix what matters, and leave matters of taste "
    "alone. If nothing needs fixing, change no file."
)
_REFUSAL_SHOWN, _DIFF_SHOWN = 4000, 60_000
_FILES_NAMED = 30


def first_prompt(task: str, work: Work) -> str:
    return "\n\n".join(filter(None, (task, _protected_files(work))))


def next_prompt(task: str, work: Work, findings: Iterable[str], request: str) -> str:
    """`request` is the user's template or the oracle's review, and is inserted as it stands."""
    # The files are named too, as an agent that may only edit can't always run the command.
    parts = [f"The task is:\n\n{task}", _changed_files(work)]
    if command := work.diff_command(work.progress.base):
        parts.append(f"This command shows the work:\n\n{command}")
        parts.append("Leave your changes uncommitted, and stay on this branch.")
    return "\n\n".join(filter(None, (*parts, _protected_files(work), *findings, request)))


def affected_tests(affected: Affected) -> str:
    """A list of most of the tests would not narrow the agent's search."""
    heading = "By imports and names, the changes may affect these tests (closest first):"
    return _listed(heading, affected.tests) if 2 * len(affected.tests) <= affected.of else ""


def altered_checks(paths: list[str]) -> str:
    return _listed("You have changed these, so the checks don't count. Put them back:", paths)


def refused_commit(refusal: str) -> str:
    return f"A hook refused to commit the work:\n\n{refusal[-_REFUSAL_SHOWN:]}"


def news_for_the_oracle(work: Work, checks: str) -> str:
    parts = [_changed_files(work), f"The user's checks: {checks}."]
    if work.repository and (paths := work.under_review()):
        commits = work.progress.base.commit, work.progress.latest.commit
        diff = readable_diff(work.root, *commits, paths)
        parts.append(f"The diff:\n\n{clipped(diff, _DIFF_SHOWN)}")
    return "\n\n".join(parts)


def _changed_files(work: Work) -> str:
    changed = work.under_review()
    return _listed("The work so far changes these files:", changed) or "No file has changed."


def _protected_files(work: Work) -> str:
    inside = [path for path in work.protected.named if not path.startswith("../")]
    heading = "These are part of the user's checks, so do not change them:"
    return _listed(heading, [*inside, *work.protected.patterns])


def _listed(heading: str, paths: list[str]) -> str:
    lines = [f"- {printable(path)}" for path in at_most(_FILES_NAMED, paths)]
    return "\n".join([heading, *lines]) if lines else ""
