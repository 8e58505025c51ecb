"""Every test and benchmark of plait-gpu on a card, within a budget of time."""
