"""`deepwarm simulate`."""

from pathlib import Path

from proxy import hosting
from proxy.simulator.app import simulator_app
from proxy.simulator.counter import Counter
from proxy.simulator.deepseek import Simulator


def simulate(port: int, tokenizer: Path | None) -> None:
    simulator = Simulator(count=Counter(tokenizer))
    with hosting.listen("127.0.0.1", port) as listener:
        server = hosting.server(simulator_app(simulator), shutdown_seconds=1)
        server.stop_on_signals()
        url = hosting.url(*listener.getsockname())
        print(f"A simulated DeepSeek is at {url} ({simulator.count.label}); its bill is at /bill.")
        server.run([listener])
