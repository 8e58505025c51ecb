"""The update rules, in families."""
