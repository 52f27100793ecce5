"""One run from top to bottom: passes until there is a reason to stop, and then the delivery."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from deepwarm.ledger.text import clipped
from deepwarm.tasks import prompts
from deepwarm.tasks.agent import Reply
from deepwarm.tasks.checks import Checked, Checks
from deepwarm.tasks.client import NoAnswer
from deepwarm.tasks.git import GitError
from deepwarm.tasks.interrupts import uninterrupted
from deepwarm.tasks.oracle import Oracle, Stopped
from deepwarm.tasks.pack import ContextPack
from deepwarm.tasks.receipt import Pass, Receipt, Stop, Usage
from deepwarm.tasks.secret_files import secret_in
from deepwarm.tasks.spending import Spending
from deepwarm.tasks.workspace import CannotGoOn, Describe, NotDelivered, Refused, Workspace
from deepwarm.terminal import quote, say, tell

_FINISHED = ("unchanged", "max_passes", "accepted")
_LAST_COMMIT_SECONDS = 10  # After Ctrl-C, a slow hook must not hold the user up.


@dataclass
class Run:
    task: str
    is_review: bool
    workspace: Workspace
    folder: Path  # The user stands here, and so do the checks.
    ask_agent: Callable[[str], Reply]
    write_message: Callable[[str, str], str | None]  # It is given the task and a diff.
    checks: Checks
    spending: Spending
    receipt: Receipt
    template: str
    limit: int  # This counts passes, or with an oracle its rounds.
    review_command: str
    oracle: Oracle | None = None
    make_pack: Callable[[list[str]], ContextPack] | None = None

    _pack: ContextPack | None = field(default=None, init=False)
    _refusal: str | None = field(default=None, init=False)
    _checked: Checked | None = field(default=None, init=False)
    _checked_tree: str = field(default="", init=False)

    def to_the_end(self) -> Receipt:
        receipt = self.receipt
        try:
            self.workspace.begin()
            receipt.stop = self._passes()
            if receipt.stop in _FINISHED:
                self._deliver()
        except KeyboardInterrupt:
            receipt.stop = receipt.stop if receipt.delivered else "cancelled"
        except Stopped:
            receipt.stop = "budget"
        except CannotGoOn as error:
            receipt.stop, receipt.problem = "agent_failed", str(error)
        except NoAnswer as error:
            receipt.stop, receipt.problem = "oracle_failed", str(error)
        except GitError as error:
            receipt.stop, receipt.problem = "git_failed", str(error)
        with uninterrupted():
            if not receipt.delivered:
                self._leave()
            receipt.notes += self.workspace.notes
            receipt.total = Usage.of(self.spending.so_far())
        return receipt

    def _passes(self) -> Stop:
        prompt = self._first_prompt()
        for number in count(1):
            reply, done = self._pass(number, prompt)
            if reply.failure or reply.was_stopped:
                self.receipt.problem = reply.failure or None
                return "agent_failed" if reply.failure else "budget"
            self._save(self.workspace.save, f"Pass {number}")
            checked = self._check()
            request = self.template
            if self.oracle is None:
                if not done.files_changed:
                    return "unchanged"
            elif checked.passed and not self._refusal:  # Otherwise the way on is clear already.
                if (review := self._judge(self.oracle, reply.answer, checked)) is None:
                    return "accepted"
                request = review
            if number >= self.limit:
                return "max_rounds" if self.oracle else "max_passes"
            if self.spending.is_spent():
                return "budget"
            prompt = self._later_prompt(checked.feedback, request)
        raise AssertionError

    def _first_prompt(self) -> str:
        prompt, existing = self.task, self.workspace.changed_since()
        if self.is_review or existing:
            self._save(self.workspace.save_existing, "Work before the review")
            prompt = self._later_prompt("", self.template)
        if self.make_pack:
            self._pack = self.make_pack(existing)
        return prompt

    def _later_prompt(self, checks: str, request: str) -> str:
        return prompts.next_prompt(self.task, self.workspace, self._refusal, checks, request)

    def _pass(self, number: int, prompt: str) -> tuple[Reply, Pass]:
        say("")
        tell(f"pass {number} of at most {self.limit}")
        quote(prompt, ">")
        if number == 1 and self._pack:
            tell(self._pack.summary)
            for item in self._pack.items:
                quote(f"{item.path}, lines {item.first_line}-{item.last_line}", ">")
            prompt = f"{prompt}\n\n{self._pack.text}" if self._pack.text else prompt
        tree, spent = self.workspace.snapshot(), self.spending.so_far()
        self.receipt.passes.append(done := Pass())
        try:
            return self.ask_agent(prompt), done
        finally:
            done.usage = Usage.of(self.spending.so_far() - spent)
            done.files_changed = self.workspace.changed_since(tree)
            if done.files_changed:
                self.receipt.checks_passed = False

    def _save(self, save: Callable[[Describe], None], stage: str) -> None:
        def describe(diff: str) -> str:
            about = self.task
            # A hook may have refused the message itself. But a secret scanner quotes what it found.
            if self._refusal and not secret_in(".env", self._refusal.encode(errors="replace")):
                about = f"{clipped(about, 1000)}\n\nThe last commit was refused: {self._refusal}"
            written = None if self.spending.is_spent() else self.write_message(about, diff)
            return written or self._plain_message(stage)

        try:
            save(describe)
            self._refusal = None
        except Refused as error:
            self._refusal = str(error)
            tell("the work could not be committed.")
            quote(self._refusal, "|")

    def _plain_message(self, stage: str) -> str:
        return f"{stage}: {' '.join(self.task.split())}"[:72].rstrip()

    def _check(self) -> Checked:
        """Run the checks, unless their last run still says all there is to say about this tree."""
        workspace, checked = self.workspace, self._checked
        if checked is None or workspace.snapshot() != self._checked_tree or _worth_a_rerun(checked):
            self.receipt.checks_passed = False
            changed = workspace.changed_since()
            checked = self.checks.run(workspace.root, self.folder, changed, workspace.snapshot)
            self._checked, self._checked_tree = checked, workspace.snapshot()
        last = self.receipt.passes[-1]
        last.checks, last.check_results = checked.summary, checked.results
        self.receipt.checks_passed = checked.passed
        return checked

    def _judge(self, oracle: Oracle, answer: str, checked: Checked) -> str | None:
        """Return the oracle's review, or None if it accepts the work."""
        tell("asking the oracle.")
        news = prompts.news_for_the_oracle(self.workspace, checked.summary)
        verdict = oracle.judge(answer, news)
        return None if verdict.accepted else verdict.feedback

    def _deliver(self) -> None:
        receipt, changed = self.receipt, self.workspace.changed_since()
        if self._refusal:
            receipt.problem = f"the commit was refused: {' '.join(self._refusal.split())[-400:]}"
            return
        if not receipt.checks_passed:
            receipt.problem = "the checks did not pass"
            return
        try:
            receipt.merged = self.workspace.deliver(lambda: self._check().passed)
        except (NotDelivered, GitError) as error:
            receipt.problem = str(error)
            return
        receipt.delivered = True
        tests = self._checked.tests if self._checked else []
        if self._pack and (advice := self._pack.learn(changed, tests)):
            receipt.notes.append(advice)

    def _leave(self) -> None:
        """Commit what can be committed, so that the scratch branch holds it."""
        with suppress(CannotGoOn, GitError, Refused):
            if self.receipt.passes and not (self._refusal and self.receipt.stop in _FINISHED):
                message = self._plain_message("Unfinished")
                self.workspace.save(lambda _: message, _LAST_COMMIT_SECONDS)
        with suppress(GitError):
            self.receipt.next_step = self.workspace.leave(self.review_command)


def _worth_a_rerun(checked: Checked) -> bool:
    """A failure may have been mended outside the tree. A check's own changes earn no second try."""
    outcomes = {result.outcome for result in checked.results}
    return not checked.passed and "changed_tree" not in outcomes
