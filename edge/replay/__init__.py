"""`platevision replay`: recorded pieces, run again under another model or calibration."""
