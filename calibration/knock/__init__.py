"""Detects that a camera has been knocked, from the fixed background."""
