"""One run from top to bottom: passes until there is a reason to stop, and then the delivery."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from deepwarm.agents.terminal import quote, say, tell, uninterrupted
from deepwarm.settings import SetupError
from deepwarm.tasks import prompts
from deepwarm.tasks.agent import PassEnd
from deepwarm.tasks.checks import Checked, Checks
from deepwarm.tasks.checks.protected import USUAL_SETTINGS
from deepwarm.tasks.commit import MAX_NAMED, HookRefused, WriteMessage, commit, not_committed
from deepwarm.tasks.meter import Meter
from deepwarm.tasks.oracle import Oracle, Stopped
from deepwarm.tasks.pack import ContextPack
from deepwarm.tasks.progress import file_of
from deepwarm.tasks.proxy_client import NoAnswer
from deepwarm.tasks.receipt import Consumption, Pass, Receipt, Stop
from deepwarm.tasks.tree.snapshots import Snapshot
from deepwarm.tasks.work import Work
from deepwarm.text.display import first_few


@dataclass
class TaskRun:
    task: str
    work: Work
    here: Path  # This is the folder in which the user ran the command.
    ask_agent: Callable[[str], PassEnd]
    checks: Checks
    spending: Meter
    receipt: Receipt
    template: str
    limit: int  # This counts passes, or with an oracle its rounds.
    review_command: str
    oracle: Oracle | None = None
    make_pack: Callable[[list[str]], ContextPack] | None = None
    write_message: WriteMessage | None = None  # Only a run with --commit has this.

    _pack: ContextPack | None = field(default=None, init=False)
    _checked: Checked = field(default_factory=Checked, init=False)
    _checked_at: Snapshot | None = field(default=None, init=False)
    _told: set[str] = field(default_factory=set, init=False)  # The agent knows of these failures.
    _refusal: str = field(default="", init=False)
    _refused_at: Snapshot | None = field(default=None, init=False)

    def to_the_end(self) -> Receipt:
        receipt = self.receipt
        try:
            receipt.stop = self._passes()
        except KeyboardInterrupt:
            receipt.stop, receipt.delivered = "cancelled", False
        except Stopped:
            receipt.stop = "budget"
        except NoAnswer as error:
            receipt.stop, receipt.problem = "oracle_failed", str(error)
        except (SetupError, OSError) as error:
            receipt.stop, receipt.problem = "git_failed", str(error)
        with uninterrupted():
            with suppress(SetupError, OSError):
                self._close()
            receipt.total = Consumption.of(self.spending.so_far())
        return receipt

    def _passes(self) -> Stop:
        prompt = self._first_prompt()
        while True:
            reply, done = self._pass(prompt)
            # If a budget refused a request, the pass is unfinished, whatever the agent's status.
            if reply.was_stopped or self.spending.was_refused():
                return "budget"
            if reply.failure:
                self.receipt.problem = reply.failure
                return "agent_failed"
            self._check(again=True)  # A check may depend on an ignored file, which no snapshot has.
            is_last, request = len(self.receipt.passes) >= self.limit, self.template
            stop: Stop | None = None
            if self.oracle is None:
                is_settled = not done.files_changed and self._failures() <= self._told
                stop = "unchanged" if is_settled else "max_passes" if is_last else None
            elif not self._failures():  # The oracle is not paid to find what a check has found.
                review = self._judge(self.oracle, reply.answer)
                stop, request = ("accepted", request) if review is None else (None, review)
            if stop and (self._try_to_deliver() or is_last):
                return stop
            if is_last:
                return "max_rounds"
            if self.spending.is_spent():
                return "budget"
            prompt = self._later_prompt(request)

    def _first_prompt(self) -> str:
        self.work.save()
        if existing := self.work.under_review():
            tell(f"this work is there already: {first_few(existing)}")
            self._check()
        if self.make_pack:
            self._pack = self.make_pack(existing)
        if existing or self.work.progress.order.task is None:
            return self._later_prompt(self.template)
        return prompts.first_prompt(self.task, self.work)

    def _later_prompt(self, request: str) -> str:
        self._told, self.receipt.problem = self._failures(), None
        findings = [prompts.altered_checks(self.work.altered()), self._checked.feedback]
        findings += [prompts.affected_tests(self.checks.affected), self.checks.affected.capped]
        if self._refused_at == self.work.progress.latest:
            findings.append(prompts.refused_commit(self._refusal))
        return prompts.next_prompt(self.task, self.work, findings, request)

    def _pass(self, prompt: str) -> tuple[PassEnd, Pass]:
        number = len(self.receipt.passes) + 1
        say("")
        tell(f"pass {number} of at most {self.limit}")
        quote(prompt, ">")
        if number == 1 and self._pack:
            tell(self._pack.summary)
            for item in self._pack.items:
                quote(f"{item.path}, lines {item.first_line}-{item.last_line}", ">")
            prompt = f"{prompt}\n\n{self._pack.text}" if self._pack.text else prompt
        spent = self.spending.so_far()
        self.receipt.passes.append(done := Pass())
        self.work.begin_a_pass()
        try:
            return self.ask_agent(prompt), done
        finally:
            done.usage = Consumption.of(self.spending.so_far() - spent)
            done.files_changed = self.work.end_the_pass()

    def _check(self, again: bool = False) -> None:
        """Run the checks, unless they have run on this very tree and `again` is false."""
        work = self.work
        if again or work.progress.latest != self._checked_at:
            self._checked_at = None
            # A check may write to a file that it names, but not to one that --protect covers.
            hashes = partial(work.protected.hashes, with_the_named=False)
            before, self._checked = hashes(), self.checks.run(work.under_review(), work.has_changed)
            work.note_what_is_altered(before, hashes())
            self._checked_at = work.progress.latest
        for last in self.receipt.passes[-1:]:
            last.checks, last.check_results = self._checked.summary, self._checked.results

    def _failures(self) -> set[str]:
        """The checks that fail and the protected files that are altered, by their names."""
        return {*(result.command for result in self._checked.failures), *self.work.altered()}

    def _judge(self, oracle: Oracle, answer: str) -> str | None:
        """Return the oracle's review, or None if it accepts the work."""
        tell("asking the oracle.")
        news = prompts.news_for_the_oracle(self.work, self._checked.summary)
        verdict = oracle.judge(answer, news)
        return None if verdict.accepted else verdict.feedback

    def _try_to_deliver(self) -> bool:
        """Fill in the receipt. Return False if a hook refused work that another pass might mend."""
        receipt, work = self.receipt, self.work
        receipt.problem, tries = self._problem(), 2
        # Try twice: a hook may refuse only the message, or fail because it reformatted the files.
        while self.write_message and not receipt.problem and tries:
            try:
                receipt.commit, tries = commit(work, self.write_message, self._refusal), 0
                receipt.merged, self._refusal = receipt.commit is not None, ""
            except HookRefused as refusal:
                self._refusal, tries = str(refusal), tries - 1
            receipt.problem = self._problem()  # A hook may have changed the tree.
        if receipt.problem or not self._refusal:
            receipt.delivered = receipt.problem is None
            return True
        receipt.problem = f"a hook refused the commit: {' '.join(self._refusal.split())[-400:]}"
        earlier, self._refused_at = self._refused_at, work.progress.latest
        return earlier == self._refused_at

    def _problem(self) -> str | None:
        """Say why the tree, as it is now, can't be delivered."""
        work = self.work
        work.look()
        self._check()
        if altered := work.altered():
            return f"{first_few(altered)} changed, which a check names or --protect covers"
        if not self._checked.passed:
            return "the checks did not pass"
        if work.progress.order.task is None:
            is_discarded = work.changed() and not work.under_review()
            return "the agent discarded the work that it was to review" if is_discarded else None
        has_changed = work.progress.agents_files.intersection(work.under_review())
        return None if has_changed else "the agent changed no file"

    def _close(self) -> None:
        """Say on the receipt what is in the tree, and how to see it, undo it or go on with it."""
        receipt, work = self.receipt, self.work
        work.end_the_pass()
        is_checked = receipt.delivered or work.look() == self._checked_at
        receipt.checks_passed = is_checked and not self._failures()
        receipt.failed_checks = self._checked.last_lines if is_checked else {}
        receipt.files, receipt.branch = work.changed(), work.progress.branch
        settings = [path for path in receipt.files if path.rpartition("/")[2] in USUAL_SETTINGS]
        if settings and self.checks.commands:
            work.notes.add(f"The checks may depend on {first_few(settings)}, which changed.")
        receipt.notes += sorted(work.notes)
        if undo := work.undo_command(self.here):
            receipt.see, receipt.undo = work.diff_command(work.progress.start), undo
        if receipt.delivered and self.write_message:
            receipt.notes += not_committed(work)
        elif left_out := work.left_out():
            names = first_few(left_out, MAX_NAMED)
            receipt.notes.append(f"No snapshot has these, so undoing leaves them: {names}")
        if not receipt.delivered:
            work.save()
            again = f"run `{self.review_command}`" if work.repository else "run the task again"
            receipt.next_step = f"To go on, {again}."
            return
        if work.repository:
            file_of(work.repository).unlink(missing_ok=True)
        advice = self._pack and self._pack.learn(work.under_review(), self.checks.affected.tests)
        receipt.notes += [advice] if advice else []
