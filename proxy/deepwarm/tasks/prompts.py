"""What the agent is told after its first pass, and what the oracle is told of a pass."""

from deepwarm.ledger.text import printable
from deepwarm.tasks.workspace import Workspace

REVIEW_TASK = "Review the work on this branch, and put right what is wrong with it."
LOOK_AGAIN = (
    "Read the work as a careful reviewer would. Look for bugs, for parts of the task that are "
    "missing, and for changes that it does not need. Fix what matters, and leave matters of taste "
    "alone. If nothing needs fixing, change no file."
)
_REFUSAL_SHOWN = 4000
_FILES_NAMED = 30


def next_prompt(
    task: str, workspace: Workspace, refusal: str | None, findings: str, request: str
) -> str:
    """`request` is the user's template or the oracle's review, and is inserted as it stands."""
    # The files are named too, as an agent that may only edit can't always run the command.
    parts = [f"The task is:\n\n{task}", _changed_files(workspace)]
    if command := workspace.diff_command():
        parts.append(f"This command shows the work:\n\n{command}")
        parts.append("What you change is committed for you, so stay on this branch.")
    if refusal:
        parts.append(f"The work could not be committed:\n\n{refusal[-_REFUSAL_SHOWN:]}")
    return "\n\n".join(filter(None, (*parts, findings, request)))


def news_for_the_oracle(workspace: Workspace, checks: str) -> str:
    return f"{_changed_files(workspace)}\n\nThe user's checks: {checks}."


def _changed_files(workspace: Workspace) -> str:
    changed = workspace.changed_since()
    lines = [f"- {printable(path)}" for path in changed[:_FILES_NAMED]]
    if more := len(changed) - len(lines):
        lines.append(f"- and {more:,} more")
    return (
        "\n".join(["The work so far changes these files:", *lines])
        if lines
        else "No file has changed."
    )
