"""The optimisers, in families."""
