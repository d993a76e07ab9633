"""Teleoperation from a gamepad, a keyboard or a leader arm."""
