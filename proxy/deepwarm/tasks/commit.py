"""`--commit`: one ordinary commit of a task's net change, with the user's hooks and signing."""

import re
from collections.abc import Callable, Iterator

from deepwarm.agents.terminal import uninterrupted
from deepwarm.settings import SetupError
from deepwarm.tasks.proxy_client import ChatRequest, Client, Message, NoAnswer, Thinking
from deepwarm.tasks.tree.git import Git, GitError
from deepwarm.tasks.tree.readable_files import readable_diff
from deepwarm.tasks.tree.repository import Repository
from deepwarm.tasks.tree.secret_files import secret_in
from deepwarm.tasks.work import Work
from deepwarm.text.display import clipped, first_few, printable

# Given a diff, recent subjects and any earlier refusal, this returns a message if it can.
WriteMessage = Callable[[str, str, str], str | None]
_HOOK_REFUSED = 1  # Git itself fails with 128, as when it can't sign.
_SUBJECTS, MAX_NAMED = 15, 50
_SECONDS = 20
_MAX_QUOTE, _MAX_DIFF, _MAX_SUBJECT, _MAX_BODY = 2000, 24_000, 72, 1500  # These count characters.
_MAX_TOKENS = 500
_FENCE = re.compile(r"^ *(?:`{3,}|~{3,})[\w-]* *(?:\n|\Z)|`{3,}", re.M)
_PROMPT = (
    "Write the git commit message for the diff, in the style and language of the recent subjects, "
    "with any prefix that they use. Start with a subject of at most 60 characters. If the reason "
    "is not obvious, add a blank line and up to three sentences. Reply with the message alone, as "
    "plain text."
)


class HookRefused(Exception):
    """A hook refused the commit. The message is what the hook said."""


def refuse_what_cannot_be_committed(repository: Repository) -> None:
    if operation := repository.unfinished_operation():
        raise SetupError(f"a {operation} is under way, which a commit would become a part of")
    if not all(repository.git.maybe("var", f"GIT_{who}_IDENT") for who in ("AUTHOR", "COMMITTER")):
        raise SetupError("a commit needs git's user.name and user.email")


def commit(work: Work, write_message: WriteMessage, refusal: str) -> str | None:
    """Return the new commit, or None if there was nothing to commit."""
    repository, progress = work.repository, work.progress
    assert repository
    head, checked = repository.head(), progress.latest.commit
    renames = repository.git.renames(progress.start.commit, checked)
    progress.users_files |= {renames[path] for path in progress.users_files.intersection(renames)}
    ours = progress.agents_files.intersection(work.changed()) - progress.users_files
    paths = ours.intersection(repository.git.differing(head, checked)) - set(work.left_out())
    if not paths:
        return None
    refuse_what_cannot_be_committed(repository)
    subjects = repository.git.maybe("log", f"-{_SUBJECTS}", "--no-show-signature", "--format=%s")
    diff = readable_diff(repository.root, head, checked, sorted(paths))
    plain = printable(f"Update {first_few(sorted(paths), 1)}")
    message = write_message(diff, subjects or "", refusal) or plain
    # With an index of its own, as for `git commit --only`, what the user has staged stays staged.
    git = Git(repository.root, repository.own_index("scratch"))
    git("read-tree", "--reset", head)
    git.stage_from(head, checked, paths)
    # If deepwarm is killed and git finishes, the user's index must agree with the new commit.
    repository.git.stage_from(head, checked, paths)
    try:
        git("commit", "--quiet", "--cleanup=whitespace", "--file=-", stdin=message)
    except GitError as error:
        if error.returncode == _HOOK_REFUSED:
            said = error.output.strip()
            raise HookRefused(said or "A hook refused it, with no reason.") from None
        raise
    finally:
        with uninterrupted():
            progress.head = repository.head()
            committed = set(repository.git.differing(head, progress.head))
            repository.git.stage_from(checked, progress.head, paths)
            repository.git.stage_from(head, progress.head, committed - paths)
    if added := sorted(committed - paths):
        work.notes.add(f"A hook added these to the commit: {first_few(added, MAX_NAMED)}")
    return progress.head


def not_committed(work: Work) -> Iterator[str]:
    """Say which of the run's files a commit leaves out, and why."""
    repository, progress = work.repository, work.progress
    assert repository
    uncommitted = repository.git.differing(progress.head, progress.latest.commit)
    left = progress.agents_files.union(work.changed()).intersection(uncommitted)
    reasons = {
        "you had uncommitted changes in them": left & progress.users_files,
        "they look secret, are huge, were ignored, or are in another repository": work.left_out(),
        "what is left in them is a check's or a hook's": left - progress.users_files,
        "git ignores them": set(repository.ignored()).difference(progress.ignored_at_first),
    }
    for reason, paths in reasons.items():
        if paths:
            yield f"Not committed, as {reason}: {first_few(sorted(paths), MAX_NAMED)}"


def commit_message(
    client: Client, model: str, diff: str, subjects: str, refusal: str
) -> str | None:
    """Return None if no usable message came. The task isn't sent, since it may hold a secret."""
    quotes = {"Recent subjects": subjects, "A hook refused the last try": refusal}
    parts = [
        f"{label}:\n{clipped(text, _MAX_QUOTE)}"
        for label, text in quotes.items()
        # A scanner for secrets quotes what it has found.
        if text and not secret_in(".env", text.encode(errors="replace"))
    ]
    question = "\n\n".join([*parts, f"Diff:\n{clipped(diff, _MAX_DIFF)}"])
    messages = [Message("system", _PROMPT), Message("user", question)]
    request = ChatRequest(model, messages, Thinking("disabled"), max_tokens=_MAX_TOKENS)
    try:
        reply = client.complete(request, _SECONDS)
    except NoAnswer:
        return None
    return _tidied(reply.text) if reply.is_whole else None


def _tidied(text: str) -> str | None:
    text = "".join(c for c in re.sub(r"[^\S\r\n]", " ", text) if c.isprintable() or c == "\n")
    # A first line that ends in a colon only announces the message.
    text = re.sub(r"\A.*[:：] *\n", "", _FENCE.sub("", text).strip()).strip()
    subject, _, body = text.partition("\n")
    subject = _shortened(subject.lstrip("# "), _MAX_SUBJECT)
    if not any(map(str.isalnum, subject)):
        return None
    return f"{subject}\n\n{_shortened(body, _MAX_BODY)}".strip()


def _shortened(text: str, limit: int) -> str:
    text = text.strip()
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"
