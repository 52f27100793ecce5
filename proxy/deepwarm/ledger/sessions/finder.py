"""Find a request's session. The evidence is kept as hashes, so it outlasts a forgotten step."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from heapq import nlargest
from itertools import takewhile

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from deepwarm.context.wrappers import is_all_context, words
from deepwarm.history.lessons import Lessons
from deepwarm.history.match import ANOTHER_PROMPT, Match
from deepwarm.history.step import Membership, Step
from deepwarm.history.store import Store
from deepwarm.history.turns import fingerprint
from deepwarm.ledger.sessions import Session, SessionRole, agent_of, kinship
from deepwarm.prompt import Message, Prompt
from deepwarm.text.compare import digest

_OWNER = "following"
_SENTENCE = re.compile(r"[^\n。]{8,}?(?:[.。](?!\S)|。|$)", re.M)
_ENDS = 4  # A summary is looked for in this many messages at each end of an opening.
_SUMMARY_CHARACTERS = 40_000
_KEPT_SENTENCES, _SOUGHT_SENTENCES = 3, 24
_SENTENCE_BYTES = 24
_MIN_TASK, _REPLY_START = 12, 64


class _Seen(Struct, array_like=True):
    membership: Membership
    tree: str
    step: str
    at: float
    proof: int = 0  # This many of its reply's sentences show that the reply has come back.


class Sessions:
    def __init__(self, store: Store, seen: Lessons, load: Callable[[str], Step | None]) -> None:
        self._store, self._seen, self._load = store, seen, load

    def find(self, scope: str, prompt: Prompt | None, at: float, parent: Match | None) -> Session:
        if prompt is None:
            return _alone(scope, None)
        if parent is None:
            found = self._extended(scope, prompt) or self._compacted(scope, prompt, None)
            return found or self.related(scope, prompt, at) or _alone(scope, prompt)
        has_lost_turns = not parent.unedited or parent.dropped
        summary = self._compacted(scope, prompt, parent) if has_lost_turns else None
        return Session(
            role="compacts" if summary else _role_after(parent, prompt),
            membership=parent.parent.lineage.membership,
            continues=True,
            earlier=(summary and summary.earlier) or parent.parent,
            earlier_at=parent.latest.at,
            match=parent,
            last_answered=parent.latest,
        )

    def guess(self, scope: str, prompt: Prompt | None) -> Session:
        """After an exception, go by the first words alone, so that a budget still applies."""
        steps = [] if prompt and prompt.opens_a_conversation else self._store.latest(scope)
        for step in steps:
            if prompt is None or _opening_words(prompt) == _opening_words(step.client):
                return Session("turn", step.lineage.membership, True, earlier_at=step.at)
        return _alone(scope, prompt)

    def related(self, scope: str, prompt: Prompt, at: float) -> Session | None:
        """Look among the latest steps for the session that an opening has to do with."""
        if any(message.calls for message in prompt.messages):
            return None
        tests: dict[SessionRole, Callable[[Prompt, Step, float], bool]] = {
            "aside": kinship.is_about,
            "titled": kinship.is_titled_by,
            "delegated": kinship.is_delegated_by,
        }
        steps = self._store.latest(scope)
        sizes = Counter(step.lineage.membership.session for step in steps)
        for step in steps:
            membership = step.lineage.membership
            is_a_title = sizes[membership.session] == 1 and membership.session == step.lineage.tree
            for role, applies in tests.items():
                if (role != "titled" or is_a_title) and applies(prompt, step, at):
                    return Session(role, membership, False, step, step.at)
        return None

    def earlier_opening(self, scope: str, prompt: Prompt) -> Step | None:
        """A step of the last conversation that seems to have had the same agent and model."""
        seen = next(filter(None, (self._get(scope, key) for key in _opening_keys(prompt))), None)
        tips = self._store.tree(seen.tree).tips if seen else ()
        same = (tip for tip in tips if tip.lineage.membership.aside_since is None)
        return next(same, None) or (self._load(seen.step) if seen else None)

    def note(self, step: Step, is_opening: bool) -> None:
        """Keep what later requests may know a step by."""
        lineage, prompt, reply = step.lineage, step.client, step.reply.message
        keys = list(_opening_keys(prompt)) if is_opening else []
        sentences = []
        if reply:
            keys += _turn_keys(prompt, len(prompt.messages), reply)
            has_work = lineage.membership.aside_since or len([*prompt.latest_turns()]) > 1
            if has_work and prompt.messages[-1].role != "tool" and not reply.calls:
                sentences = _own_sentences(reply, prompt)
        proof = min(len(sentences), 2)
        seen = _Seen(lineage.membership, lineage.tree, step.id, step.at, proof)
        for key in (*keys, *map(digest, sentences)):
            self._seen.put((lineage.scope, _OWNER, key), msgspec.json.encode(seen), step.at)

    def note_answer(self, scope: str, prompt: Prompt, at: float) -> None:
        """A reply that has come back as the model's turn was no summary, wherever it is pasted."""
        newest = next(prompt.latest_turns(), None)
        if newest is not None and not prompt.messages[newest].calls:
            for key in map(digest, _own_sentences(prompt.messages[newest], prompt)):
                if self._get(scope, key):
                    self._seen.put((scope, _OWNER, key), b"", at)

    def _extended(self, scope: str, prompt: Prompt) -> Session | None:
        """Find the step that a request goes on from, if it was forgotten or its reply altered."""
        if (position := next(prompt.latest_turns(), None)) is None:
            return None
        turn = prompt.messages[position]
        found = (self._get(scope, key) for key in _turn_keys(prompt, position, turn))
        if (seen := next(filter(None, found), None)) is None:
            return None
        session = self._after("turn", seen)
        if (step := session.earlier) is None or step.reply.message is None:
            return session._replace(last_answered=step)
        if fingerprint(step.reply.message) == fingerprint(turn):
            return None  # The store knows this reply, and has found that it may be a twin's.
        match = self._store.align(step, prompt, position)
        match = replace(match, proven=False, unedited=match.whole)
        return session._replace(role=_role_after(match, prompt), match=match, last_answered=step)

    def _compacted(self, scope: str, prompt: Prompt, match: Match | None) -> Session | None:
        earlier = match.parent.client.messages if match else ()
        # An agent may keep all of the person's messages, and put the summary after them.
        messages = prompt.messages[min(prompt.lead, not match) :]
        end = next((at for at, m in enumerate(messages) if m.role == "assistant"), len(messages))
        for message in (*messages[:_ENDS], *messages[max(end - _ENDS, _ENDS) : end + 1]):
            quoted: Counter[str] = Counter()
            for sentence in _sentences(message, _SOUGHT_SENTENCES):
                if (seen := self._get(scope, digest(sentence))) is None:
                    continue
                is_a_turn = message.role == "assistant" and seen.membership.aside_since is None
                is_ours = match or seen.membership.agent == agent_of(prompt)
                if is_ours and not (is_a_turn or any(sentence in m.text for m in earlier)):
                    quoted[seen.step] += 1
                    if quoted[seen.step] >= seen.proof:
                        return self._after("compacts", seen)
        return None

    def _after(self, role: SessionRole, seen: _Seen) -> Session:
        step = self._store.tree(seen.tree).tip(seen.step) or self._load(seen.step)
        return Session(role, seen.membership, True, step, seen.at)

    def _get(self, scope: str, key: str) -> _Seen | None:
        try:
            return msgspec.json.decode(self._seen.get((scope, _OWNER, key)) or b"null", type=_Found)
        except msgspec.DecodeError:
            return None


_Found = _Seen | None


def _alone(scope: str, prompt: Prompt | None) -> Session:
    role: SessionRole = "opens" if prompt and prompt.opens_a_conversation else "unknown"
    return Session(role, stand_in=digest(scope + (_opening_words(prompt) if prompt else "")))


def _opening_words(prompt: Prompt) -> str:
    return next((message.text for message in prompt.messages if message.role == "user"), "")


def _role_after(match: Match, prompt: Prompt) -> SessionRole:
    """The role of a request that carries an earlier one's history."""
    earlier = match.parent.client
    if earlier.callable_tools and not prompt.callable_tools:
        return "aside"
    if match.likeness >= ANOTHER_PROMPT:
        return "turn"
    was, now = ({tool.name for tool in one.callable_tools} for one in (earlier, prompt))
    # A short prompt is soon unlike itself as its state grows, but its start stays.
    if was == now and _first_line(earlier) == _first_line(prompt):
        return "turn"
    gains_tools = now - was and 2 * len(was & now) >= len(was) > 0
    return "switches" if gains_tools or prompt.messages[-1].role == "tool" else "aside"


def _first_line(prompt: Prompt) -> str:
    return prompt.messages[0].text[:200].lstrip().partition("\n")[0][:40] if prompt.lead else ""


def _opening_keys(prompt: Prompt) -> Iterator[str]:
    tools = sorted(tool.name for tool in prompt.tools)
    yield digest(repr((prompt.model, agent_of(prompt), tools)))
    yield digest(repr((prompt.model, agent_of(prompt))))
    if tools:
        yield digest(repr((prompt.model, tools)))


def _turn_keys(prompt: Prompt, position: int, turn: Message) -> list[str]:
    """The keys of the request that a turn answered, the most exact first."""
    before = prompt.messages[prompt.lead : position]
    first = next((words(m) for m in before if not is_all_context(m)), "")
    last = next((words(m) for m in reversed(before) if not is_all_context(m)), "")
    turns = sum(message.role == "assistant" for message in before)
    if not (turns or turn.calls or len(first) >= _MIN_TASK):
        return []  # Many conversations open with the same greeting.
    start = [call.id for call in turn.calls] or turn.text.strip()[:_REPLY_START]
    ends = last[:512], last[-512:]
    return [digest(repr((ends, start))), digest(repr((first[:512], first[-512:], ends, turns)))]


def _own_sentences(reply: Message, prompt: Prompt) -> list[str]:
    """Leave out what a reply quotes from the opening, which the next conversation may have too."""
    opening = [*takewhile(lambda message: message.role != "assistant", prompt.messages)]
    given = opening if len(opening) < len(prompt.messages) else opening[: prompt.lead]
    found = _sentences(reply, 2 * _KEPT_SENTENCES)
    return [one for one in found if not any(one in m.text for m in given)][:_KEPT_SENTENCES]


def _sentences(message: Message, count: int) -> list[str]:
    """A message's longest sentences. An agent may trim a summary or wrap it, but keeps those."""
    if message.role == "tool":
        return []
    found = _SENTENCE.findall(words(message) or message.text, 0, _SUMMARY_CHARACTERS)
    longest = nlargest(count, dict.fromkeys(map(str.strip, found)), key=len)
    return [one[-40:] for one in longest if len(one.encode(errors="replace")) >= _SENTENCE_BYTES]
