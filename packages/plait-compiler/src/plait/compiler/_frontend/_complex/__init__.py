"""Complex numbers as pairs of real ones, so that no later stage need know of them."""
