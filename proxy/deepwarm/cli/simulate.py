"""`deepwarm simulate`."""

from pathlib import Path

from deepwarm.server import hosting
from deepwarm.simulator.app import simulator_app
from deepwarm.simulator.counter import Counter
from deepwarm.simulator.deepseek import Simulator


def simulate(port: int, tokenizer: Path | None) -> None:
    simulator = Simulator(count=Counter(tokenizer))
    with hosting.listen("127.0.0.1", port) as listener:
        server = hosting.server(simulator_app(simulator), shutdown_seconds=1)
        server.stop_on_signals()
        url = hosting.url(*listener.getsockname())
        print(f"A simulated DeepSeek is at {url} ({simulator.count.label}); its bill is at /bill.")
        server.run([listener])
