"""plait against PyTorch, wherever both have the same thing."""
