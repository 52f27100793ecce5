"""Ask the conversation's own model for a summary, and check what comes back."""

from msgspec.structs import replace

from deepwarm.features.compaction.gate import MAX_FAILURES, CompactionHistory, Proposal, Verdict
from deepwarm.history.step import SUMMARY_TOKENS
from deepwarm.prompt import Message, Prompt, Reply
from deepwarm.text.tokens import estimate

INSTRUCTION = (
    "[deepwarm] This is not the user. Your earlier turns and their tool results are about to be "
    "replaced by a summary, which you write now. The system prompt, the user's messages, the todo "
    "list and the latest turns will stay. Record what you would need to carry on: what was done "
    "and found, decisions and their reasons, files read or changed, exact names, values and "
    "errors, and what is still open. Use at most 1,000 words. Call no tool, and write nothing but "
    "the summary."
)
_FRAME = (
    "<conversation-summary>\n"
    "This is not a message from the user. It is your own summary of your earlier turns and their "
    "tool results, which were removed from between the messages above. Read a file again before "
    "you rely on its exact text.\n\n{}\n</conversation-summary>"
)


def request(upstream: Prompt) -> Prompt:
    """Add the instruction to the cached prompt, which ends before the latest turn."""
    latest = next(upstream.latest_turns())
    return replace(upstream, messages=(*upstream.messages[:latest], Message("user", INSTRUCTION)))


def conclude(proposal: Proposal, history: CompactionHistory, reply: Reply) -> Proposal:
    """Return the proposal with its summary, or marked as failed."""
    message, span = reply.message, proposal.summary
    if not (span and message and reply.whole) or reply.fault or message.calls:
        return _failed(proposal, history)
    text = _FRAME.format(message.text.strip())
    shorter = SUMMARY_TOKENS - estimate(text)  # It is this much shorter than expected.
    # DSML is the markup of a tool call that leaked into the text.
    if not message.text.strip() or "｜DSML｜" in text or proposal.gain + shorter <= 0:
        return _failed(proposal, history)
    summary = replace(span, text=text, removed_tokens=span.removed_tokens + shorter)
    return proposal._replace(summary=summary, gain=proposal.gain + shorter)


def _failed(proposal: Proposal, history: CompactionHistory) -> Proposal:
    verdict: Verdict = "failed-and-paused" if history.failures + 1 == MAX_FAILURES else "failed"
    return proposal._replace(decision=replace(proposal.decision, verdict=verdict), summary=None)
