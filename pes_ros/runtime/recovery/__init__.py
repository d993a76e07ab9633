"""Recovery from a camera fault: fallback encoders, and running without a camera."""
