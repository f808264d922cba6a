"""Turns one frame into measured plate ends."""
