"""The typed form that every stage shares: statements over numbers and flat memory."""
