"""Image preprocessing and analysis, shared by training, evaluation and the live graph."""
