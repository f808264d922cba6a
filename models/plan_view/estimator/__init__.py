"""The one estimator: a Kalman filter that learns, piece by piece, what ends a slab gets under any profile.

    finished end = exp(log size) x natural shape + sum of gains x what constant volume expects + scatter

Ends are given by their modes (shapes.py). docs/models.md explains the method.
"""
