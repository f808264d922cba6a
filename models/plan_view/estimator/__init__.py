"""The one estimator: a Kalman filter that learns, piece by piece, what shape a slab gets under any profile.

    finished end = exp(log size) x natural shape + sum of gains x what constant volume expects + scatter

One such filter learns the ends and the broadsiding profile, and another the widths and the sizing profile. Both shapes
are given by their modes (shapes.py). docs/methods.md explains the method.
"""
