"""From Python source to the typed form, by running the syntax tree on values that are only types."""
