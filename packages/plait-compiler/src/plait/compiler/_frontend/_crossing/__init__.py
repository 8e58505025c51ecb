"""What crosses into and out of a part: a call that an engine makes in the middle of its own work.

The engine knows by identity which values need gradients, and goes on to use the results. So a part
says which object each input came from, and which results share memory with something else.
"""
