"""Estimation of an unknown static camera fault from live frames and clean frames."""
