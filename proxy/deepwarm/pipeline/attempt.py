"""One try at sending a request upstream: rewritten, or as the client's own bytes."""

from functools import partial
from typing import NamedTuple, Self

from msgspec.structs import replace

from deepwarm.dialects.wire import Joined
from deepwarm.pipeline import outgoing
from deepwarm.pipeline.draft import Draft
from deepwarm.pipeline.effects import INTERRUPTIONS, Relay, Response, Send
from deepwarm.pipeline.request import Request
from deepwarm.pipeline.runner import Runner
from deepwarm.pipeline.translator import Translator
from deepwarm.pipeline.watching import Watching, unwatched
from deepwarm.prompt import Prompt
from deepwarm.tools.toolsets import functions, same_tools


class Attempt(NamedTuple):
    request: Request
    body: bytes | Joined | None  # None for an unknown model, whose request goes as it was received.
    draft: Draft | None = None  # None for a request that can't be read.
    prompt: Prompt | None = None  # What the body says.

    @classmethod
    def of(cls, draft: Draft) -> Self:
        request, prompt = draft.request, draft.upstream()
        is_the_same, reuse = prompt == request.as_received, request.reuse
        if is_the_same and not draft.field_edits:
            return cls(request, request.incoming.body, draft, prompt)
        fields = prompt.wire.value if is_the_same else outgoing.written(request, prompt, reuse)
        for edit in draft.field_edits:
            fields = edit.apply(fields)
        return cls(request, reuse.encode(fields, request.incoming.dialect.HISTORY), draft, prompt)

    @classmethod
    def unchanged(cls, request: Request, because: str = "") -> Self:
        because = because or request.skipped_because
        request = replace(request.original or request, skipped_because=because)
        draft = Draft.of(request).open_tail() if request.prompt else None
        return cls(request, request.incoming.body if request.model else None, draft, request.prompt)

    def fallback(self, runner: Runner, status: int | None) -> Self:
        """The second try. If it passes, the conversation goes on without this one's rewrites."""
        second = self.unchanged(self.request, because="fallback")
        assert self.draft and second.draft
        if status and status >= 500:  # The fault may have had nothing to do with them.
            return second
        applied = set(self.draft.applied)
        last = {feature.name for feature in runner.features if feature.is_given_up_last}
        refused = self.draft.state.refused.union(applied - last or applied)
        second.draft.state = replace(second.draft.state, refused=refused)
        return second

    def sending(self, runner: Runner, read_if: tuple[int, ...] = ()) -> Send:
        headers = outgoing.headers(self.request, self.prompt if self.rewritten else None)
        return Send(self.body, read_if, headers, self.screened_for, self._watching(runner))

    def relaying(self, runner: Runner, response: Response) -> Relay:
        watching = self._watching(runner) if response.status == 200 else unwatched
        return Relay(response, self.actions, watching)

    def _watching(self, runner: Runner) -> Watching:
        return partial(runner.watch, self.draft) if self.draft else unwatched

    @property
    def translator(self) -> Translator | None:
        return self.draft.translator if self.draft else None

    @property
    def screened_for(self) -> str:
        """The feature that has left a withdrawn tool in the model's sight, if any has."""
        claims = self.draft.holds.claims if self.draft else ()
        return next((by for by, held, _ in claims if held.tools and held.tools.withdrawn), "")

    def must_drop(self, response: Response) -> bool:
        """Whether a reply that was held back has, or may have, a call that the agent can't take."""
        reply = response.reply
        if not self.screened_for or response.status != 200 or reply.fault in INTERRUPTIONS:
            return False
        reply = self.translator.delivered(reply) if self.translator else reply
        tools = functions(self.request.as_received.callable_tools)
        calls = reply.message.calls if reply.message else ()
        called = {(call.name, call.namespace) for call in calls}
        return reply.damaged or not called <= {(tool.name, tool.namespace) for tool in tools}

    @property
    def rewritten(self) -> bool:
        return self.body is not None and self.body is not self.request.incoming.body

    @property
    def may_be_longer(self) -> bool:
        """Only upstream can count tokens, so any change but the order of tools may add some."""
        assert self.prompt
        ours, theirs = self.prompt, self.request.as_received
        return ours.messages != theirs.messages or not same_tools(ours.tools, theirs.tools)

    @property
    def actions(self) -> str:
        """What was done, for the response header."""
        if self.draft and self.rewritten:
            return ", ".join(self.draft.applied) or "replay_sent"
        return self.request.skipped_because or "none"
