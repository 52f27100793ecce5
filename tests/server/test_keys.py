"""A key reaches neither the log, nor the figures, nor a file."""

import sqlite3
from contextlib import closing

import pytest

from tests.sockets import ANSWER, CHAT, HELLO, PATIENCE, served, through, upstream

KEY, OTHER = "sk-0123456789abcdef0123", "sk-another-key-altogether"
BOTH = {"authorization": f"Bearer {OTHER}", "x-api-key": KEY}
CALL = {"id": "1", "function": {"name": "shell", "arguments": f'"{KEY}"'}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"messages": [{"role": "user", "content": KEY}]}, {"content": "Hi."}),
        ({"model": f"deepseek {KEY}"}, {"content": "Hi."}),
        ({"model": "x" * 108 + KEY}, {"content": "Hi."}),
        ({}, {"content": KEY}),
        ({}, {"content": "Hi.", "reasoning_content": KEY}),
        ({}, {"tool_calls": [CALL]}),
    ],
)
def test_wherever_either_credential_is_quoted_it_is_not_kept(tmp_path, changes, message):
    state, record = tmp_path / "state.db", tmp_path / "traffic.jsonl"
    answer = ANSWER | {"choices": [{"message": message, "finish_reason": "stop"}]}
    with (
        upstream(lambda visit: visit.answer(answer)) as (url, _),
        served(url, "--state", str(state), "--record", str(record)) as (process, client),
    ):
        client.post(CHAT, json=HELLO | changes, headers=BOTH)
        client.get(f"/files/{KEY}", headers=BOTH)
        stats = client.get("/stats").text
        process.terminate()
        log = process.communicate(timeout=PATIENCE)[0]
    assert "REDACTED" in record.read_text()
    assert KEY[:16] not in stats + log + record.read_text()
    with closing(sqlite3.connect(state)) as database:
        assert database.execute("SELECT * FROM texts").fetchall() == []


def test_one_shared_credential_does_not_join_two_accounts():
    turns = [{"role": "assistant", "content": "Hi."}, *HELLO["messages"]]
    with through() as (client, _):
        client.post(CHAT, json=HELLO, headers=BOTH)
        later = HELLO | {"messages": HELLO["messages"] + turns}
        client.post(CHAT, json=later, headers=BOTH | {"x-api-key": "a third"})
        assert len(client.get("/stats").json()["conversations"]) == 2
