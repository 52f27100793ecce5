from datetime import UTC, datetime

import pytest

from deepwarm.agents.launch import recognise
from deepwarm.cli.proxies.prices import model_line, wait_for_off_peak
from deepwarm.providers.tariffs import Tariffs
from deepwarm.settings import Prices, Settings


def tuesday(hour, minute=0):
    return datetime(2026, 12, 8, hour, minute, tzinfo=UTC).timestamp()


def local(moment):
    return f"{datetime.fromtimestamp(moment, UTC).astimezone():%a %H:%M}"


@pytest.mark.parametrize(
    ("agent", "model", "hour", "words"),
    [
        ("codex", "deepseek-v4-pro", 2, "is deepseek-v4-pro: 0.044 / 1.32 / 3.96 USD per million"),
        ("codex", "deepseek-flash", 5, "is deepseek-flash: 0.003 / 0.15 / 0.6 USD"),
        ("codex", "deepseek-flash", 5, f"off-peak until {local(tuesday(6))}"),
        ("claude", "claude-opus-5", 2, "claude-opus-5, billed as deepseek-v4-pro: 0.044"),
        ("qwen", "claude-opus-5", 2, "claude-opus-5, whose price is unknown"),
        ("pi", None, 2, "Pi chooses the model: deepseek-flash 0.006 / 0.3 / 1.2, deepseek-v4-pro"),
    ],
)
def test_one_line_gives_the_model_and_its_price_now(agent, model, hour, words):
    assert words in model_line(recognise([agent]), model, Settings(), tuesday(hour))


def wait(*readings):
    """Return what is said and the naps that are taken, if the clock gives these readings."""
    said, naps = [], []
    wait_for_off_peak(Tariffs(Prices()), said.append, iter(readings).__next__, naps.append)
    return said, naps


def test_off_peak_there_is_no_wait():
    assert wait(tuesday(5)) == ([], [])


def test_the_wait_says_once_until_when_and_goes_by_the_clock_in_short_naps():
    (said,), naps = wait(tuesday(1), tuesday(3, 59), tuesday(4))

    assert f"waiting until {local(tuesday(4))}" in said
    assert naps == [1, 1]


def test_a_laptop_that_wakes_in_the_next_peak_waits_on_and_says_so():
    said, _ = wait(tuesday(2), tuesday(7), tuesday(10))

    assert f"waiting until {local(tuesday(10))}" in said[1]
