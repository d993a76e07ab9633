"""Evaluation of policies and encoders, in simulation and offline."""
