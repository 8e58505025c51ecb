"""A rule, a layer and an optimiser from outside plait. Only the rule needs an entry point."""
