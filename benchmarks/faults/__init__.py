"""Closed-loop success under camera faults that no training saw."""
