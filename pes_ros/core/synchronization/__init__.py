"""Synchronization of stamped streams into observations, live and offline."""
