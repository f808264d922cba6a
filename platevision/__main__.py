"""Lets `python -m platevision` stand for the `platevision` command."""

from platevision.cli.app import main

if __name__ == "__main__":
    main()
