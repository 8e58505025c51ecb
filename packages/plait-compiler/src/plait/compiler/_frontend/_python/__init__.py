"""From Python source to the typed form, by running the syntax tree on types, not values."""
