"""Derivatives: forward mode is `linearise`, and reverse mode is that and then `transpose`."""
