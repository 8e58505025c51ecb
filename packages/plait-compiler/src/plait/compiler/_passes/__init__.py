"""From the typed form to the typed form: analyses, vectorising and the backward pass."""
