"""Stitching methods, which map one camera's embeddings to the decoder's features."""
