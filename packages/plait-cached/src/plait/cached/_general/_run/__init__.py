"""Python's own protocols, as derived code runs them.

Any operation may end in a call, and any call in an operation, so these modules reach `_calls`
through the module object, when they run.
"""
