"""A simulated plate mill: rolling, camera frames and Level 2."""
