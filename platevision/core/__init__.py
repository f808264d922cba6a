"""Domain types, limits, messages and files: what every other part builds on."""
