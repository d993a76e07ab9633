"""Success rates, training times and offline errors of trained policies."""
