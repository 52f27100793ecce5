import json
import re
import signal
import subprocess
import sys

import httpx

from proxy import hosting
from tests.sockets import CHAT, HELLO, PATIENCE, deepwarm, served, upstream


def test_serving_prints_one_safe_line_a_request_and_says_once_how_to_add_a_model():
    with upstream() as (url, _), served(url) as (process, client):
        for model in ("deepseek-flash", "odd\x1b[2J\nmodel", "odd\x1b[2J\nmodel"):
            client.post(
                CHAT, json=HELLO | {"model": model}, headers={"authorization": "Bearer sk-abc"}
            )
        client.get("/models?key=sk-abc")
        assert re.search(r"Hit rate +80%", client.get("/stats?format=text").text)
        assert client.get("/stats").text.startswith('{\n  "')
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 0
        log = process.stdout.read()
    assert len(log.splitlines()) == 5
    assert re.search(r"deepseek-flash  80% hit of 100  5 out  \$0\.0000", log)
    assert log.count("[models]") == 1
    assert not re.search("\x1b|sk-abc", log)


def test_logs_are_json_on_request():
    with upstream() as (url, _):
        command = ["-m", "proxy", "serve", "--port", "0", "--upstream", url, "--log-format", "json"]
        with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE) as process:
            base_url = json.loads(process.stdout.readline())["base_url"]
            httpx.post(f"{base_url}/chat/completions", json=HELLO)
            line = json.loads(process.stdout.readline())
            process.kill()
    assert (line["model"], line["usage"]["hit"]) == ("deepseek-flash", 80)


def test_a_log_that_nobody_reads_stops_no_request():
    with upstream() as (url, _), served(url) as (_, client):
        assert {client.get("/" + "x" * 200).status_code for _ in range(600)} == {200}


def test_a_busy_port_is_one_line():
    with hosting.listen("127.0.0.1", 0) as taken:
        port = taken.getsockname()[1]
        done = deepwarm("serve", "--port", port, "--upstream", f"http://127.0.0.1:{port}")
    assert done.returncode == 2
    assert re.fullmatch(rf"deepwarm: .*{port}: address already in use.*\n", done.stderr)


def test_the_demo_shows_two_simulated_bills():
    done = deepwarm("demo")
    direct, proxied = map(float, re.search(r"Cost +\$(\S+) +\$(\S+)", done.stdout).groups())
    assert proxied < direct / 5
    assert "Simulated" in done.stdout
    assert "[loop guard]" in done.stdout
