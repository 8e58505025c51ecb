"""Update rules over trees of parameters."""
