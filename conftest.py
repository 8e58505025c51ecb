"""Settings for every test in the repository."""

from hypothesis import settings

settings.register_profile("plait", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("plait")
