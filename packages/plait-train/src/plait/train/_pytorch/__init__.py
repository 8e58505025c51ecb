"""Loading weights that PyTorch saved."""
