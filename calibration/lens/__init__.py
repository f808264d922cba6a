"""Calibrating a lens from photos of a printed board."""
