"""Stage labels and descriptions of frames."""
