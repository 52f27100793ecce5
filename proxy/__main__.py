"""Runs `python -m proxy` in a clone that isn't installed, where `proxy` is this folder."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

from deepwarm.cli import main

main()
