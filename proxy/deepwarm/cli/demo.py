"""`deepwarm demo`: one badly behaved agent, over real HTTP, directly and then through the proxy."""

import os
import shlex
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

from deepwarm.server import hosting
from deepwarm.server.app import App
from deepwarm.settings import Settings, Upstream
from deepwarm.simulator.app import simulator_app
from deepwarm.simulator.bill_table import bill_table
from deepwarm.simulator.counter import Counter
from deepwarm.simulator.deepseek import Simulator
from deepwarm.simulator.demos import careless_agent, small_agent, small_task
from deepwarm.tasks.tree.git import Git
from deepwarm.text.display import percent

_THE_USERS_OWN = ("DEEPWARM_", "DEEPSEEK_", "OPENAI_", "ANTHROPIC_", "GIT_")


def demo(tokenizer: Path | None) -> None:
    count, now = Counter(tokenizer), time.time()
    direct, behind = (Simulator(careless_agent.script, count) for _ in range(2))
    print(careless_agent.STORY)
    with hosting.in_background(simulator_app(direct, lambda: now)) as url:
        careless_agent.work(url)
    with hosting.in_background(simulator_app(behind, lambda: now)) as upstream:
        app = App(Settings(upstream=Upstream(url=upstream)), lambda: now)
        with hosting.in_background(app) as url:
            ending = careless_agent.work(url)
    Console().print(bill_table(direct.bill, behind.bill, "USD"))
    print(f"Through deepwarm, its loop ended with an error:\n\n{textwrap.fill(ending, 96)}\n")
    print(
        f"The simulated bill is {percent(1 - behind.bill.cost / direct.bill.cost)} lower "
        f"({count.label}; no request left this machine).\nThis agent is a bad case on purpose: "
        "a well-behaved one gains little from the rewrites."
    )


def demo_task(tokenizer: Path | None) -> int:
    simulator = Simulator(small_task.script, Counter(tokenizer))
    print("A scripted agent does a task on a simulated DeepSeek, in a temporary repository:\n")
    print(
        f'  deepwarm task "{small_task.TASK}" --check "python test_prices.py" --commit -- AGENT\n'
    )
    with (
        TemporaryDirectory(prefix="deepwarm-") as name,
        hosting.in_background(simulator_app(simulator)) as upstream,
    ):
        folder = Path(name)
        _keep_the_users_settings_out(folder)
        git = _project(folder / "shop")
        check = shlex.join([sys.executable, "test_prices.py"])
        flags = ["--check", check, "--commit", "--no-state", "--upstream", upstream]
        agent = [sys.executable, "-m", small_agent.__name__, str(folder / "session")]
        command = [sys.executable, "-m", "deepwarm", "task", small_task.TASK, *flags, "--", *agent]
        done = subprocess.run(command, cwd=git.folder, stderr=subprocess.STDOUT, check=False)
        print(f"\nThe branch now has these commits:\n\n{git('log', '--format=  %s')}\n")
    print(f"The figures are simulated ({simulator.count.label}; no request left this machine).")
    return done.returncode


def _keep_the_users_settings_out(folder: Path) -> None:
    for name in [name for name in os.environ if name.upper().startswith(_THE_USERS_OWN)]:
        del os.environ[name]
    (settings := folder / "gitconfig").write_text("[user]\nname = demo\nemail = demo@localhost\n")
    os.environ.update(GIT_CONFIG_GLOBAL=str(settings), GIT_CONFIG_NOSYSTEM="1")
    os.environ.update(XDG_CONFIG_HOME=str(folder), XDG_STATE_HOME=str(folder))
    os.environ.update(DEEPSEEK_API_KEY="sk-demo")


def _project(root: Path) -> Git:
    root.mkdir()
    for name, text in small_task.FILES.items():
        (root / name).write_text(text, encoding="utf-8")
    git = Git(root)
    git("init", "--initial-branch=main")
    git("add", "--all")
    git("commit", "--message=Add prices")
    return git
