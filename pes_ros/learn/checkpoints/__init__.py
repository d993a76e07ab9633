"""Export of trained models to checkpoints, and their restoration."""
