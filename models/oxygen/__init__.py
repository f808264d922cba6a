"""Converter oxygen: a model for each part of a recursively divided feature space."""
