import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.sockets import CHAT, HELLO, through


def test_metrics_carry_the_totals_and_no_label_that_a_client_chose():
    with through() as (client, _):
        for model in ("deepseek-flash", "mine-1", "mine-2"):
            client.post(CHAT, json=HELLO | {"model": model})
        families = {f.name: f for f in text_string_to_metric_families(client.get("/metrics").text)}
    hits = {
        sample.labels["model"]: sample.value for sample in families["deepwarm_hit_tokens"].samples
    }
    assert hits == {"deepseek-flash": 80, "other": 160}


def test_stats_filters_by_time_and_conversation_and_refuses_a_bad_filter():
    with through() as (client, _):
        client.post(CHAT, json=HELLO)
        (row,) = client.get("/stats").json()["conversations"]
        counts = {
            "since=2026-12-22T01:00:00Z": 1,
            "since=2026-12-23": 0,
            "until=1700000000": 0,
            f"conversation={row['id']}": 1,
            "conversation=none": 0,
        }
        assert {q: client.get(f"/stats?{q}").json()["totals"]["requests"] for q in counts} == counts
        assert client.get("/stats?since=soon").status_code == 422


def test_the_manual_names_every_key_in_the_schema():
    manual = (Path(__file__).parents[2] / "docs" / "stats.md").read_text("utf-8")
    with through() as (client, _):
        schema = client.get("/stats/schema").json()
    keys = {key for shape in schema["$defs"].values() for key in shape["properties"]}
    assert keys - set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", manual)))) == set()
