"""Python's own protocols, as derived code runs them.

Any operation may end in a call, and any call in an operation. That is the one cycle of imports:
`_calls` is imported first, and the others reach it through its module object, when they run.
"""
