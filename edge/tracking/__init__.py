"""Decides which piece each end belongs to. A wrong answer is far worse than none."""
