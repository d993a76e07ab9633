"""Camera capture and calibration files."""
