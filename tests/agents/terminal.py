"""Type to an agent's full-screen interface, in a tmux server of the check's own."""

import subprocess
import time
from contextlib import contextmanager

from bench import PATIENCE


class Terminal:
    def __init__(self, bench):
        self._bench = bench

    def tmux(self, *words):
        place = {"cwd": self._bench.project, "env": self._bench.env}
        command = ["tmux", "-S", "../tmux", "-f", "/dev/null", *words]
        return subprocess.run(command, capture_output=True, text=True, check=False, **place).stdout

    def wait_for(self, text):
        deadline = time.monotonic() + PATIENCE
        while text not in (screen := self.tmux("capture-pane", "-p", "-S", "-")):
            assert time.monotonic() < deadline, f"{text!r} never showed on:\n{screen}"
            time.sleep(0.2)
        return screen

    def enter(self, text):
        self.tmux("send-keys", "-l", text)
        self.wait_for(text)
        time.sleep(0.5)  # An Enter that follows at once is taken for part of a paste.
        self.tmux("send-keys", "Enter")


@contextmanager
def terminal(bench, command):
    opened = Terminal(bench)
    opened.tmux("new-session", "-d", "-x", "150", "-y", "50", f"{command}; echo Status $?.; cat")
    try:
        yield opened
    finally:
        opened.tmux("kill-server")
