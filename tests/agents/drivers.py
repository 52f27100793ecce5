"""How each real agent is given one task with nobody at the keyboard."""

from dataclasses import dataclass, field

TASK = "Tell me what the note says."
QUIET = {
    "PI_OFFLINE": "1",
    "PI_TELEMETRY": "0",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}


@dataclass(frozen=True)
class Driver:
    command: str  # the task is added at its end
    tool: str  # the one that reads a file; none if the agent puts the file in the prompt
    arguments: dict  # `{path}` stands for the file
    setting_file: str = ""  # where `connect`'s setting goes; without one, it is run in the shell
    env: dict = field(default_factory=dict)
    closing: tuple | None = None  # the tool and arguments with which a model has to end its work
    may_write: str = ""  # the flags that let it change files and run commands
    refusals: int = 1  # how many requests it makes before it accepts a refusal
    connect_flags: str = ""


DRIVERS = {
    "pi": Driver("pi -p", "read", {"path": "{path}"}, "~/.pi/agent/models.json"),
    "claude": Driver(
        "claude -p", "Read", {"file_path": "{path}"}, may_write="--allowedTools=Bash,Edit,Write"
    ),
    "codex": Driver(
        "codex exec --skip-git-repo-check --sandbox danger-full-access",
        "exec_command",
        {"cmd": "cat {path}"},
        "~/.codex/config.toml",
        connect_flags="--write-catalog",
    ),
    "opencode": Driver("opencode run", "read", {"filePath": "{path}"}, "opencode.json"),
    "qwen": Driver("qwen -p", "read_file", {"file_path": "{path}"}, may_write="--yolo"),
    "cline": Driver(
        "cline --auto-approve true",
        "read_files",
        {"files": [{"path": "{path}"}]},
        closing=("submit_and_exit", {"summary": "I read the note.", "verified": True}),
    ),
    "aider": Driver(
        "aider --no-git --no-check-update --no-analytics --no-show-model-warnings "
        "--no-show-release-notes --no-pretty --read note.txt --message",
        "",
        {},
    ),
    "mini": Driver(
        "mini --yolo --exit-immediately --task",
        "bash",
        {"command": "cat {path}"},
        env={"MSWEA_CONFIGURED": "true", "MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": "2"},
        closing=("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}),
        refusals=2,
    ),
}
