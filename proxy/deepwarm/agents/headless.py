"""How each known agent does one pass of a task, with nobody at the keyboard."""

from deepwarm.agents.parts import Default, Headless

CLAUDE = Headless(
    first=("-p", "--session-id", "{session}"),
    later=("-p", "--resume", "{session}"),
    reserved=("--session-id", "--resume", "-r", "--continue", "-c", "--no-session-persistence"),
    may_edit=Default(
        args=("--permission-mode", "acceptEdits"),
        unless_arg="--permission-mode|--dangerously-skip-permissions",
    ),
)
CODEX = Headless(
    subcommand=("exec", "e"),
    first=("--json", "-o", "{answer}", "-"),
    later=("--json", "-o", "{answer}", "resume", "{session}", "-"),
    reserved=("resume", "fork", "--ephemeral", "--json", "-o", "--output-last-message"),
    may_edit=Default(
        args=("-s", "workspace-write"),
        unless_arg="-s.*|--sandbox|--approve-for-me|--yolo|--dangerously-bypass-approvals.*",
    ),
    without_git=("--skip-git-repo-check",),
    session_key="thread_id",
)
OPENCODE = Headless(
    subcommand=("run",),
    first=("--format", "json"),
    later=("--format", "json", "-s", "{session}"),
    reserved=("--session", "-s", "--continue", "-c", "--format", "--interactive", "-i"),
    may_edit=Default(args=("--agent", "build"), unless_arg="--agent"),
    session_key="sessionID",
)
PI = Headless(
    first=("-p", "--session-id", "{session}"),
    later=("-p", "--session-id", "{session}"),
    reserved=("--session-id", "--session", "--no-session", "--resume", "-r", "--continue", "-c"),
)
QWEN = Headless(
    first=("--session-id", "{session}"),
    later=("--resume", "{session}"),
    reserved=("--session-id", "--resume", "-r", "--continue", "-c", "--prompt-interactive", "-i"),
    may_edit=Default(args=("--approval-mode", "auto-edit"), unless_arg="--approval-mode|--yolo|-y"),
)
