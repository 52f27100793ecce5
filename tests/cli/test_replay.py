import gzip
import json
import lzma
import re

import pytest

from deepwarm.dialects import recording
from deepwarm.server import hosting
from deepwarm.server.recorder import recording_to
from deepwarm.settings import SetupError
from deepwarm.simulator.app import simulator_app
from deepwarm.simulator.deepseek import Simulator
from deepwarm.simulator.demos import careless_agent
from tests.forks import deepwarm, in_a_new_python
from tests.sockets import CHAT, HELLO, PATIENCE, served, upstream

KEY = "sk-0123456789abcdef"
LINE = json.dumps({"t": 1, "path": CHAT, "body": json.dumps(HELLO), "reply": {"content": "Hi."}})


def test_what_was_recorded_replays_to_the_same_bill_and_can_fail_a_build(tmp_path):
    file, simulator = tmp_path / "traffic.jsonl", Simulator(careless_agent.script)
    with (
        hosting.in_background(simulator_app(simulator)) as url,
        served(url, "--record", str(file)) as (process, client),
    ):
        careless_agent.work(str(client.base_url))
        process.terminate()
        process.wait(PATIENCE)
    done = deepwarm("replay", file, "--max-rebilled", 300)
    assert re.search(rf"Miss tokens +[\d,]+ +{simulator.bill.miss_tokens:,}", done.stdout)
    assert "Request 2: system-prompt (fact-changed) at message 1 (system), line 2" in done.stdout
    assert "Through deepwarm: no breaks" in done.stdout
    assert (done.returncode, "over the limit of 300" in done.stderr) == (1, True)
    assert deepwarm("replay", file, "--max-rebilled", 0, "--proxied").returncode == 0
    done = deepwarm("replay", file, "--max-waste", 300)
    assert done.returncode == 1
    assert re.search("tokens wasted, over the limit of 300. The main cause is fact-ch", done.stderr)
    assert deepwarm("replay", file, "--max-waste", 0, "--proxied").returncode == 0


def test_a_recording_is_private_and_holds_no_key(tmp_path):
    file = tmp_path / "traffic.jsonl"
    headers = {"authorization": f"Bearer {KEY}", "x-secret": "hunter2"}
    with upstream() as (url, _), served(url, "--record", str(file)) as (process, client):
        client.post(f"{CHAT}?key=hunter2", json=HELLO | {"note": KEY}, headers=headers)
        process.terminate()
        process.wait(PATIENCE)
    (exchange,) = recording.read(file)
    assert (exchange.reply.content, file.stat().st_mode & 0o777) == ("Hi.", 0o600)
    assert not re.search(f"{KEY}|hunter2", file.read_text())


def test_another_file_is_not_recorded_into(tmp_path):
    (file := tmp_path / "notes.txt").write_text("My notes.")
    with pytest.raises(SetupError, match="not a recording"), recording_to(file, print):
        pass


@pytest.mark.parametrize("save", [bytes, gzip.compress, lzma.compress])
def test_a_recording_reads_the_same_compressed_or_with_a_bom_and_crlf(tmp_path, save):
    (file := tmp_path / "r").write_bytes(save(f"\ufeff{LINE}\r\n\r\n{LINE}".encode()))
    assert [exchange.reply.content for exchange in recording.read(file)] == ["Hi.", "Hi."]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{LINE}\n{LINE[:40]}".encode(), "line 2: not a recorded exchange"),
        (b'{"t": 1}', "missing required field `path`"),
        (LINE.encode("utf-16"), "not UTF-8"),
        (lzma.compress(LINE.encode())[:-20], "can't read"),
        (gzip.compress(b"", mtime=0)[:10] + b"\xff" * 20, "can't read"),
    ],
)
def test_a_bad_recording_is_named_with_its_cause(tmp_path, content, message):
    (file := tmp_path / "r").write_bytes(content)
    with pytest.raises(SetupError, match=message):
        list(recording.read(file))


def exchange(*messages):
    body = json.dumps(HELLO | {"messages": messages, "thinking": {"type": "disabled"}})
    return json.dumps({"t": 1, "path": CHAT, "body": body, "reply": {"content": "Hi. " * 300}})


def test_a_pipe_is_replayed_and_refusals_make_the_costs_incomparable():
    orphan = {"role": "tool", "tool_call_id": "none", "content": "A result of no call."}
    done = in_a_new_python("replay", "/dev/stdin", input=f"{LINE}\n{exchange(orphan)}")
    assert re.search(r"Requests +2 +2", done.stdout)
    assert "not comparable" in done.stdout


def test_a_turn_that_comes_back_changed_is_named():
    (hello,), changed = HELLO["messages"], {"role": "assistant", "content": " " + "Hi. " * 300}
    done = deepwarm(
        "replay", "/dev/stdin", input=f"{exchange(hello)}\n{exchange(hello, changed, hello)}"
    )
    assert re.search(r"Direct: 1 break\n.*\(whitespace-changed\) at message 2", done.stdout)
    assert "not comparable" not in done.stdout
