import numpy as np
import pytest

from plait import devices


class Remote:
    """An array of a pretend device."""

    def __init__(self, array):
        self.array = array

    shape = property(lambda self: self.array.shape)
    dtype = property(lambda self: self.array.dtype)

    def __setitem__(self, index, value):
        self.array[index] = value


class RemoteDevice:
    def owns(self, x):
        return isinstance(x, Remote)

    def check(self):
        pass

    def from_host(self, x):
        return Remote(x.copy())

    def to_host(self, x):
        return x.array.copy()


class Wrapper(Remote):
    def __plait_unwrap__(self):
        return self.array

    def __plait_rewrap__(self, x):
        return Wrapper(x)


devices.extend.register_device("remote", RemoteDevice())


@pytest.fixture
def wrapped():
    return Wrapper(np.ones(2))
