"""The HTML report of each calibration."""
