"""Episodes, datasets, training samples and anchor sets."""
