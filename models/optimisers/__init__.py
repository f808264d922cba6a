"""Searches for the least of a function that has no gradient, behind one interface."""
