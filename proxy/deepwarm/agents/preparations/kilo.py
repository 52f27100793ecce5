"""Keep Kilo from starting a daemon that would outlive the proxy whose address it has."""

from itertools import takewhile

from deepwarm.agents.start import Start
from deepwarm.settings import SetupError


def refuse_a_daemon(start: Start) -> None:
    # All that follows `run` is a message to the model, and `console` starts the daemon too.
    if {"daemon", "console"} & set(takewhile("run".__ne__, start.arguments)):
        raise SetupError(
            "Kilo's daemon would outlive this proxy: "
            "use `deepwarm serve` and `deepwarm connect kilo`"
        )
