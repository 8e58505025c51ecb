import pytest
import torch

from plait.cached import Cached
from plait.tracker import Tracker


@pytest.fixture(params=[Tracker, Cached])
def backend(request):
    return request.param()


@pytest.fixture(autouse=True, scope="package")
def one_torch_thread():
    """PyTorch's idle workers would spin while plait's run."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
