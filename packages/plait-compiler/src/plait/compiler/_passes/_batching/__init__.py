"""Running many steps of an independent loop at once, one in each lane of a vector."""
