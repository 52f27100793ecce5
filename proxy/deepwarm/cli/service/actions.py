"""Install the service, remove it, and report on it."""

import os
import re
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from deepwarm.agents.terminal import tell
from deepwarm.cli.options.config import state_file
from deepwarm.cli.options.sources import Layer
from deepwarm.cli.proxies.assembly import assembled_app
from deepwarm.cli.proxies.dashboard_link import make_private_folder
from deepwarm.cli.proxies.fetch import Page, health
from deepwarm.cli.service import runner
from deepwarm.cli.service.managers import Manager, failure_of, this_systems_manager
from deepwarm.cli.service.plan import Plan, plan_from_this_shell, read_plan, service_folder
from deepwarm.server import hosting
from deepwarm.settings import Settings, SetupError, as_setup_error
from deepwarm.text.display import printable

_PATIENCE_SECONDS = 45


def install(config: Path | None, flags: dict[str, Layer]) -> None:
    manager, folder = this_systems_manager(), service_folder()
    plan, command = plan_from_this_shell(config, flags), runner.command(folder)
    for word in command:
        if re.search("[\0-\x1f\ud800-\udfff]", word):
            raise SetupError(f"{word!a} has a character that {manager.title} can't take")
    definition, replaces = manager.define(command), _is_installed(manager, folder)
    _try_out(plan.settings(), folder)
    dropped = set[str]()
    if replaces:
        with suppress(SetupError):
            dropped = read_plan(folder).variables.keys() - plan.variables.keys()
        _remove(manager, folder)
    try:
        _start(manager, folder, plan, definition)
    except (OSError, SetupError) as error:
        _remove(manager, folder)
        raise SetupError(f"the service didn't start, so none is installed: {error}") from None
    status()
    if dropped:
        tell(f"the last install had {', '.join(sorted(dropped))}, which this shell doesn't set.")


def uninstall() -> None:
    manager, folder = this_systems_manager(), service_folder()
    if not _is_installed(manager, folder):
        return print("No service is installed.")
    _remove(manager, folder)
    print("The service is removed, and its state file is kept. Agents that point at it will fail.")


def status() -> bool:
    manager, folder = this_systems_manager(), service_folder()
    if not _is_installed(manager, folder):
        print(f"No service is installed. `deepwarm service install` adds one to {manager.title}.")
        return False
    plan = read_plan(folder)
    if page := _answer(folder):
        rows = {"Base URL": f"{page.address}/v1", "Dashboard": page.link_for(sys.stdout)}
    else:
        rows = {"Last logged": runner.last_words(folder)}
    flags = [f"{s}.{k}={v}" for s, keys in plan.flags.items() for k, v in keys.items() if v]
    rows |= {"Settings": plan.config or "", "Flags": ", ".join(flags)}
    rows |= {"Variables": ", ".join(plan.variables), "Log": str(folder / "service.log")}
    rows |= {"Definition": str(manager.file)}
    print(f"The service is {'running' if page else 'not running'} under {manager.title}.")
    print("\n".join(printable(f"  {name:<12} {text}") for name, text in rows.items() if text))
    return page is not None


def _try_out(settings: Settings, folder: Path) -> None:
    """Refuse settings with which `serve` would fail, before any earlier service is removed."""
    host, port = settings.server.host, settings.server.port
    if not port:
        raise SetupError("agents need a fixed address, so the service's port can't be 0")
    if not runner.address(folder).endswith(f":{port}"):
        try:
            hosting.listen(host, port).close()
        except SetupError as error:
            raise SetupError(str(error).replace("--host and ", "")) from None
    with assembled_app(settings, tell, state_file(settings, remembers=False)):
        pass


def _is_installed(manager: Manager, folder: Path) -> bool:
    """Whether `install` has set up a service. Refuse to touch one that the user made."""
    with suppress(OSError):
        if manager.file.exists():
            # Without its zero bytes, UTF-16 can be searched like the other formats.
            if runner.__name__.encode() in manager.file.read_bytes().replace(b"\0", b""):
                return True
        elif (folder / "plan.json").exists():
            return True
        elif failure_of(manager.has_service):
            return False
    raise SetupError(f"{manager.title} has a deepwarm service that was set up in another way")


def _start(manager: Manager, folder: Path, plan: Plan, definition: bytes) -> None:
    make_private_folder(folder)
    plan.write(folder)
    manager.file.parent.mkdir(parents=True, exist_ok=True)
    manager.file.write_bytes(definition)
    manager.file.chmod(0o644)  # launchd refuses a file that others can write.
    for command in manager.start:
        if problem := failure_of(command):
            raise SetupError(problem)
    _wait_until(lambda: _answer(folder) or runner.last_words(folder).startswith("deepwarm: "))
    if not _answer(folder):
        raise SetupError(runner.last_words(folder).removeprefix("deepwarm: ") or "its log is empty")


def _remove(manager: Manager, folder: Path) -> None:
    # The commands' status proves nothing. They fail if the service had already stopped, and they
    # can succeed while it still runs.
    problems = [failure_of(command) for command in manager.stop]
    if not _wait_until(lambda: not runner.address(folder) and failure_of(manager.has_service)):
        raise SetupError(f"{manager.title} didn't remove the service. {' '.join(problems)}".strip())
    with as_setup_error(f"can't remove {manager.file}"):
        if os.path.lexists(manager.file):
            manager.file.unlink()
    shutil.rmtree(folder, ignore_errors=True)


def _answer(folder: Path) -> Page | None:
    return health(url) if (url := runner.address(folder)) else None


def _wait_until(condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (met := bool(condition())) and time.monotonic() < deadline:
        time.sleep(0.1)
    return met
