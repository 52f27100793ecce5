"""Where each system's manager wants its definition, and the commands that drive it."""

import getpass
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from deepwarm.cli.service import definitions
from deepwarm.cli.service.plan import service_folder
from deepwarm.settings import SetupError, expanded

Words = Sequence[str | Path]


class Manager(NamedTuple):
    title: str
    file: Path
    define: Callable[[list[str]], bytes]
    is_there: Words
    has_service: Words
    start: list[Words]
    stop: list[Words]


def systemd() -> Manager:
    home = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
    file = expanded(home / "systemd/user/deepwarm.service").absolute()
    ask = ("systemctl", "--user")
    return Manager(
        "systemd",
        file,
        definitions.systemd_unit,
        is_there=(*ask, "show", "--property=Version"),
        has_service=(*ask, "is-enabled", file.name),
        # Given the whole path, a manager with another XDG_CONFIG_HOME links to the file.
        start=[(*ask, "enable", file), (*ask, "start", file.name)],
        stop=[(*ask, "stop", file.name), (*ask, "disable", file.name)],
    )


def launchd() -> Manager:
    label, domain = definitions.LAUNCHD_LABEL, f"gui/{os.getuid()}"
    file, job = expanded(Path(f"~/Library/LaunchAgents/{label}.plist")), f"{domain}/{label}"
    return Manager(
        "launchd",
        file,
        definitions.launchd_plist,
        is_there=("launchctl", "print", domain),
        has_service=("launchctl", "print", job),
        start=[("launchctl", "enable", job), ("launchctl", "bootstrap", domain, file)],
        stop=[("launchctl", "bootout", job)],
    )


def task_scheduler() -> Manager:
    user, file = getpass.getuser(), service_folder() / "task.xml"
    account = f"{os.environ.get('USERDOMAIN', '')}\\{user}".lstrip("\\")
    task = ("/TN", f"deepwarm-{user}")  # All users' tasks share one list.
    return Manager(
        "Task Scheduler",
        file,
        lambda command: definitions.scheduled_task(command, account),
        is_there=("schtasks", "/Query"),
        has_service=("schtasks", "/Query", *task),
        start=[("schtasks", "/Create", *task, "/XML", file, "/F"), ("schtasks", "/Run", *task)],
        stop=[("schtasks", "/End", *task), ("schtasks", "/Delete", *task, "/F")],
    )


_BY_PLATFORM = {"darwin": launchd, "win32": task_scheduler}


def this_systems_manager() -> Manager:
    manager = _BY_PLATFORM.get(sys.platform, systemd)()
    if problem := failure_of(manager.is_there):
        missing = f"there is no service manager here: {manager.title} doesn't answer for this user"
        raise SetupError(f"{missing} ({problem}). Use `deepwarm serve` or `deepwarm run`")
    return manager


def failure_of(command: Words) -> str:
    """Run a command. Return what went wrong in one line, or nothing."""
    try:
        done = subprocess.run(command, input="", capture_output=True, errors="replace", timeout=120)
    except OSError as error:
        return f"{command[0]}: {error.strerror}"
    except subprocess.TimeoutExpired:
        return f"{command[0]} took too long"
    said = " ".join(done.stderr.split()) or f"status {done.returncode}"
    return f"{command[0]}: {said}" if done.returncode else ""
