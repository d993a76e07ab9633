"""An example plugin. Each entry point has its own module, so only training imports PyTorch."""
