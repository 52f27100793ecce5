"""Which conversation a request belongs to, as a person would see it.

A *session* is one conversation with its compactions, side requests and sub-agents. `/stats` and the
dashboard call it a conversation. A request's *role* says what it does in its session.

The ledger, the budgets and the guard use sessions. They pass no text along, so a session needs
looser evidence than a parent does, and a wrong guess can't mislead the model.
"""

from typing import Literal, NamedTuple

from deepwarm.context.wrappers import words
from deepwarm.history.match import Match
from deepwarm.history.step import Membership, Memory, Step
from deepwarm.ledger.ledger import Ledger
from deepwarm.prompt import Prompt
from deepwarm.text.compare import digest
from deepwarm.text.values import masked

SessionRole = Literal[
    "opens",  # It starts a session.
    "unknown",  # It can't be read, or has a history that deepwarm doesn't know.
    "turn",  # It goes on with the work.
    "switches",  # It goes on under another system prompt.
    "compacts",  # It has a summary in place of the history.
    "aside",  # It asks about the history, as for a title or a summary.
    "delegated",  # It opens a sub-agent's work.
    "titled",  # It opens the session whose title was asked for first.
]
_MAX_STEPS_ASIDE = 3  # A side request may call tools, but not for longer than this.


class Session(NamedTuple):
    """A request's session, and its place in that session."""

    role: SessionRole = "unknown"
    membership: Membership | None = None  # This is the earlier request's, if there is one.
    continues: bool = False  # The request carries the earlier one's history, or a summary of it.
    earlier: Step | None = None  # This is None too if the earlier request has been forgotten.
    earlier_at: float | None = None
    match: Match | None = None  # This lines the two requests up. It may be unproven.
    last_answered: Step | None = None  # The request is the client's response to this step.
    stand_in: str = ""  # Without a membership, a request that fails to be recorded goes here.

    @property
    def id(self) -> str | None:
        return self.membership.session if self.membership else None

    @property
    def joined_as(self) -> str:
        """The role of a request that starts its own history within a known session."""
        return self.role if self.membership and not self.continues else ""

    @property
    def memory(self) -> Memory:
        """What the features remembered at the earlier request. No text may be taken from it."""
        is_the_same_work = self.continues or self.role == "aside"
        return self.earlier.state.memory if self.earlier and is_the_same_work else {}

    def spent(self, ledger: Ledger) -> float:
        return 0 if self.role == "opens" else ledger.spent_in(self.id or self.stand_in)

    def next_membership(
        self, prompt: Prompt, at: float, tree: str
    ) -> tuple[Membership, float | None]:
        """The request's own membership, and the time of an earlier request that was misjudged.

        A real side request ends with its answer. If a person goes on from that answer, the request
        was a switch of mode, and its time is returned so that the ledger can correct its entry.
        """
        before, parent, agent = self.membership, self.match, agent_of(prompt)
        if before is None:
            return Membership(tree, agent), None
        if self.role == "aside":
            return Membership(before.session, before.agent, at), None
        if self.role == "compacts" or before.aside_since is None or parent is None:
            return Membership(before.session, agent), None
        asked = prompt.messages[parent.consumed :] if parent.reply_returned else ()
        has_a_question = any(message.role == "user" and words(message) for message in asked)
        if has_a_question or before.steps_aside >= _MAX_STEPS_ASIDE:
            return Membership(before.session, agent), before.aside_since
        steps = before.steps_aside + parent.reply_returned
        return Membership(before.session, before.agent, before.aside_since, steps), None


def agent_of(prompt: Prompt) -> str:
    """This hash of a system prompt's first line stays the same through a compaction."""
    text = next((m.text for m in prompt.messages[: prompt.lead] if m.text), "")
    return digest(masked(text[:200].lstrip().partition("\n")[0]))
