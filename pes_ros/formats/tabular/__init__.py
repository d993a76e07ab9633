"""Episodes stored as named columns."""
