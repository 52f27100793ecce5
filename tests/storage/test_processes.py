"""Several processes on one state file."""

import json
import subprocess
import sys
from pathlib import Path

from tests.harness import started
from tests.storage.files import rows, sql

TURNS = 40
OF_VICTIM = (
    "SELECT count(*) FROM requests JOIN titles USING (conversation) WHERE title LIKE '%victim.'"
)
WORKER = f"""
import json, pathlib, sys, time
from tests.harness import Agent, says, started

file, name = pathlib.Path(sys.argv[1]), sys.argv[2]
with started(file) as proxy:
    agent = Agent(proxy=proxy)
    for turn in range(10**6 if name == "victim" else {TURNS}):
        agent.ask(f"Task {{turn}} of {{name}}.", says(f"Answer {{turn}} for {{name}}."))
        time.sleep(0.01)
        print(json.dumps(agent.request()), flush=True)
"""


def test_eight_write_at_once_and_the_one_that_is_killed_loses_only_its_last_moment(tmp_path):
    file, root = tmp_path / "state.db", Path(__file__).parents[2]

    def start(name, output):
        return subprocess.Popen([sys.executable, "-c", WORKER, file, name], cwd=root, stdout=output)

    outputs = [tmp_path / f"{number}.txt" for number in range(7)]
    with start("victim", subprocess.PIPE) as victim:
        others = []
        for output in outputs:
            with output.open("wb") as stream:
                others.append(start(output.stem, stream))
        early_request = json.loads(victim.stdout.readline())
        for _ in victim.stdout:
            if (seen := sql(file, OF_VICTIM)[0][0]) > 10 and rows(file, "steps") > 100:
                victim.kill()
                break
    assert [other.wait() for other in others] == [0] * 7
    assert sql(file, "PRAGMA integrity_check") == [("ok",)]
    kept = sql(file, OF_VICTIM)[0][0]
    assert kept >= seen
    assert rows(file, "requests") == 7 * TURNS + kept
    steps = "SELECT count(*) FROM steps JOIN titles USING (conversation) WHERE title NOT LIKE ?"
    assert sql(file, steps, "%victim.") == [(7 * TURNS,)]
    with started(file) as proxy:
        assert proxy.stats()["totals"]["requests"] == 7 * TURNS + kept
        for request in [
            early_request,
            *(json.loads(o.read_text().splitlines()[-1]) for o in outputs),
        ]:
            request["messages"].append({"role": "user", "content": "And now?"})
            assert proxy.send("chat", request).has_parent
