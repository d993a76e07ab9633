"""Realignment of a bumped camera: registration to a reference view, and the inverse warp."""
