"""A proxy with all that its settings ask for: its state file and its recorder."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from deepwarm.cli.options.config import StateFile, state_paths
from deepwarm.ledger.estimators import Estimators
from deepwarm.server.app import App
from deepwarm.settings import Settings, SetupError, expanded

Say = Callable[[str], None]


@contextmanager
def assembled_app(
    settings: Settings,
    warn: Say,
    state: StateFile | None,
    record: Path | None = None,
    if_state_fails: Say | None = None,
) -> Iterator[App]:
    """The application, ready to be served. `warn` is told of trouble that stops no request.

    A state file that can't be used raises `SetupError`. If `if_state_fails` is given, it is told
    the problem instead, and the proxy works from memory.
    """
    app = App(settings)
    if tokenizer := settings.prices.tokenizer:
        from deepwarm.simulator.counter import Counter

        app.core.estimators = Estimators(Counter(expanded(tokenizer)).plain)
    if any(limit for _, limit in settings.budget):
        _check_the_budget(app, settings)
    with ExitStack() as stack:
        if state:
            from deepwarm.storage import keeping

            try:
                if state.path not in (others := state_paths(settings)):
                    warn(
                        f"{others[0]} is in another currency, so {state.path} starts afresh, and "
                        "so do the budgets. `deepwarm report` shows both."
                    )
                stack.enter_context(
                    keeping(app.core, expanded(state.path), warn, state.keeps_prompts)
                )
            except SetupError as error:
                if if_state_fails is None:
                    raise
                if_state_fails(str(error))
                state = None
        for feature in app.core.runner.features:
            if feature.needs_state_file and not (state and state.keeps_prompts):
                raise SetupError(feature.needs_state_file)
        if record:
            from deepwarm.server.recorder import recording_to

            app.forwarder.listeners.append(stack.enter_context(recording_to(record, warn)))
        yield app


def _check_the_budget(app: App, settings: Settings) -> None:
    """Refuse a budget if the cost of requests would be unknown. Self-hosted ones are free."""
    provider, refusal = app.core.provider, "a budget can't be kept, since"
    if provider.self_hosted:
        return
    if not app.core.tariffs.has_prices:
        problem = f"{provider.title}'s prices in {settings.prices.currency} are unknown"
        raise SetupError(f"{refusal} {problem}: set [[prices.tariffs]]")
    if settings.server.observe and provider.ask_for_usage:
        raise SetupError(f"{refusal} --observe doesn't ask {provider.title} for a stream's usage")
