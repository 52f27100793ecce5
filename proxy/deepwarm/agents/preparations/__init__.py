"""A *preparation* is the part of one agent's launch that needs code, and so is not in its recipe.

It runs after the recipe has been followed, and changes the `Start`. It may raise `SetupError`.
"""

from collections.abc import Callable

from deepwarm.agents.preparations import claude, codex, continue_cli, crush, kilo, opencode
from deepwarm.agents.start import Start

PREPARATIONS: dict[str, Callable[[Start], None]] = {
    "claude": claude.add_a_status_line,
    "codex": codex.use_a_temporary_profile,
    "continue": continue_cli.copy_the_config,
    "crush": crush.copy_the_settings,
    "kilo": kilo.refuse_a_daemon,
    "opencode": opencode.use_a_private_server,
}
