"""Keeps `python -m proxy` working. The package is `deepwarm`."""

from deepwarm.cli import main

if __name__ == "__main__":
    main()
