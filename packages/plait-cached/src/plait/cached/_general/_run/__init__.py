"""Python's own protocols, as derived code runs them."""
