"""Train a small convolutional network on images: python -m tools.demo --help."""
