"""What the agent is told after its first pass, and what the oracle is told of a pass."""

from dataclasses import dataclass

from deepwarm.ledger.text import clipped

REVIEW_TASK = "Review the work on this branch, and put right what is wrong with it."
LOOK_AGAIN = (
    "Read the work as a careful reviewer would. Look for bugs, for parts of the task that are "
    "missing, and for changes that it does not need. Fix what matters, and leave matters of taste "
    "alone. If nothing needs fixing, change no file: that ends the run."
)
_REFUSAL_SHOWN = 4000
_FILES_NAMED = 50


@dataclass(frozen=True)
class Findings:
    """What stands between the work and its delivery, or is worth a look."""

    refusal: str | None = None  # Git or a hook said this of the last commit.
    checks: str = ""


def next_prompt(task: str, diff_command: str | None, findings: Findings, request: str) -> str:
    """`request` is the user's template or the oracle's review, and is inserted as it stands."""
    parts = [f"The task is:\n\n{task}"]
    if diff_command:
        parts.append(
            f"This shows the work so far:\n\n{diff_command}\n\n"
            "What you change is committed for you, so stay on this branch."
        )
    if findings.refusal:
        parts.append(f"The work could not be committed:\n\n{findings.refusal[-_REFUSAL_SHOWN:]}")
    return "\n\n".join(filter(None, (*parts, findings.checks, request)))


def news_for_the_oracle(changed: list[str], checks: str) -> str:
    files = "\n".join(f"- {clipped(path, 200)}" for path in changed[:_FILES_NAMED])
    if changed[_FILES_NAMED:]:
        files += f"\n- and {len(changed) - _FILES_NAMED:,} more"
    news = f"The work so far has changed these files:\n{files}" if changed else "No file changed."
    return f"{news}\n\nThe user's checks: {checks}."
