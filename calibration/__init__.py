"""The camera model and the tool that calibrates it."""
