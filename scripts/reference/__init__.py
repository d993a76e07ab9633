"""The page generators of scripts/generate_reference.py."""
