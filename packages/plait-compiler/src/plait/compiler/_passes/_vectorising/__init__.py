"""Loops that go element by element, rewritten as maps so that they run on vectors."""
