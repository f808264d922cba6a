"""Gradient-free minimisers, behind one interface."""
