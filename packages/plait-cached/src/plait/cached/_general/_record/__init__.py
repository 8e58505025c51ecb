"""The tape: which values are active, what was done to them, and the way back."""
