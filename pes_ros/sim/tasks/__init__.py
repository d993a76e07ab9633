"""The simulated tasks: their initial states, success conditions and scripted experts."""
