"""A proxy with all that its settings ask for: its state file and its recorder."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from deepwarm.server.app import App
from deepwarm.settings import Settings, SetupError


@contextmanager
def running(
    settings: Settings, warn: Callable[[str], None], record: Path | None = None
) -> Iterator[App]:
    """The application, ready to be served. `warn` is told of trouble that stops no request."""
    app = App(settings)
    for feature in app.core.runner.features:
        if feature.needs_state_file and not settings.state.file:
            raise SetupError(feature.needs_state_file)
    with ExitStack() as stack:
        if settings.state.file:
            from deepwarm.storage import keeping

            stack.enter_context(keeping(app.core, settings.state, warn))
        if record:
            from deepwarm.server.recorder import recording_to

            app.relay.listeners.append(stack.enter_context(recording_to(record, warn)))
        yield app
