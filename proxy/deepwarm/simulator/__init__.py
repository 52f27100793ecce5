"""The simulator is an offline DeepSeek for the demo, replays, tests and benchmarks.

It validates, renders and streams with DeepSeek's own converter, and models the documented cache.
No model runs: a *script* gives each reply. Its figures are simulated, and are labelled so.
"""

from importlib.util import find_spec

from deepwarm.settings import SetupError

if find_spec("deepseek_recipe") is None:
    raise SetupError(
        "this command needs the simulator, which runs on macOS and on Linux with a recent glibc: "
        "install deepwarm with its [sim] extra"
    )
