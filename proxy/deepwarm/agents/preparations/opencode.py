"""Keep OpenCode 2 away from its background service.

The service makes the requests, and keeps the environment that it was first started with. So it
would either bypass this run's proxy, or go on calling it after it has gone.
"""

import json
from contextlib import suppress

from deepwarm.agents.choices import flag_values
from deepwarm.agents.programs import output_of
from deepwarm.agents.start import Start
from deepwarm.settings import SetupError

_STANDALONE, _CONFIG = "--standalone", "OPENCODE_CONFIG_CONTENT"
_MANAGE_THE_SERVICE = {"service", "pair"}
_NEED_NO_SERVICE = {"acp", "serve", "uninstall", "update", "upgrade"}  # They refuse the flag.


def use_a_private_server(start: Start) -> None:
    if _STANDALONE not in output_of([*start.program, "--help"], start.env):
        return  # Version 1 has the same name and no service, and would refuse the flag.
    first = next(iter(start.arguments), "")
    if first in _MANAGE_THE_SERVICE or flag_values(("--server",), start.arguments):
        raise SetupError(
            "a shared opencode server can't use the proxy of one run: "
            "use `deepwarm serve` and `deepwarm connect opencode`"
        )
    if first not in _NEED_NO_SERVICE and _STANDALONE not in start.arguments:
        start.added.insert(0, _STANDALONE)
    # An entry in version 2's own form would win over the recipe's, so it gets the address too.
    config = json.loads(start.env[_CONFIG])
    with suppress(AttributeError, KeyError, TypeError):
        config["providers"]["deepseek"].setdefault("settings", {})["baseURL"] = f"{start.url}/v1"
        start.env[_CONFIG] = json.dumps(config)
