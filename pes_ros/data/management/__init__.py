"""Listing, removal, restoration and merging of a dataset's episodes."""
