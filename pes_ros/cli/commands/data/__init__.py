"""Commands that create, convert or inspect datasets."""
