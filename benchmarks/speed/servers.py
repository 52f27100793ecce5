"""Starts each contender in a process of its own."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.speed.load import KEY
from deepwarm.server import hosting

_FOR_LITELLM = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_TELEMETRY": "False",
    "LITELLM_MASTER_KEY": KEY,
}


@dataclass
class Server:
    port: int
    process: psutil.Process
    start_seconds: float

    @property
    def megabytes(self) -> float:
        return self.process.memory_info().rss / 2**20

    @property
    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])


@contextmanager
def start(
    name: str, upstream: Server | None = None, program: str = "", **env: str
) -> Iterator[Server]:
    with hosting.listen("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
    # With AUTHORITIES, a relay speaks TLS to its upstream, and that has a CERTIFICATE.
    authorities = env.get("AUTHORITIES")
    url = f"http{'s' * bool(authorities)}://127.0.0.1:{upstream.port}" if upstream else ""
    deepwarm = ["benchmarks.speed.trusting", authorities] if authorities else ["deepwarm"]
    with TemporaryDirectory() as home:
        config = Path(home, "litellm.yaml")
        model = {"model": "deepseek/deepseek-flash", "api_base": f"{url}/v1", "api_key": "dummy"}
        listed = [{"model_name": "deepseek-flash", "litellm_params": model}]
        config.write_text(json.dumps({"model_list": listed}))
        python = [sys.executable, "-m"]
        command, health = {
            "direct": (
                [*python, "benchmarks.speed.upstream", port, env.get("CERTIFICATE", "")],
                "/",
            ),
            "floor": ([*python, "benchmarks.speed.floor", port, url], "/healthz"),
            "on aiohttp": ([*python, "benchmarks.speed.floor", port, url, "aiohttp"], "/healthz"),
            "deepwarm": (
                [*python, *deepwarm, "serve", "--port", port, "--upstream", url],
                "/healthz",
            ),
            "LiteLLM": (
                [program, "--config", config, "--host", "127.0.0.1", "--port", port],
                "/health/liveliness",
            ),
        }[name]
        environment = {"PATH": os.environ["PATH"], "HOME": home, **_FOR_LITELLM, **env}
        began = time.perf_counter()
        with subprocess.Popen(
            list(map(str, command)), env=environment, stdout=subprocess.DEVNULL
        ) as child:
            try:
                while not _answers(port, "" if "CERTIFICATE" in env else health):
                    if child.poll() is not None or time.perf_counter() - began > 120:
                        sys.exit(f"{name} did not start")
                    time.sleep(0.005)
                yield Server(port, psutil.Process(child.pid), time.perf_counter() - began)
            finally:
                child.kill()


def _answers(port: int, path: str) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    with suppress(OSError):
        connection.connect()
        if not path:
            return True
        connection.request("GET", path)
        return bool(connection.getresponse().read())
    return False
