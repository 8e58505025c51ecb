import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from plait import devices


@pytest.fixture
def which(request):
    name = request.node.name
    devices.implements(name)(lambda xs: "general" if xs[0].ndim else NotImplemented)
    devices.implements(name)(lambda xs: "vectors" if xs[0].ndim == 1 else NotImplemented)
    devices.implements(name, device="remote")(lambda xs: "remote")
    return devices.kernel(name)(lambda xs: "portable")


def test_the_latest_implementation_that_accepts_is_used(which):
    assert [which([np.ones((1,) * rank)]) for rank in range(3)] == [
        "portable",
        "vectors",
        "general",
    ]
    assert which(xs=[devices.to(np.ones(1), "remote")]) == "remote"


def test_portable_turns_the_others_off_in_this_thread_only(which):
    with devices.portable(), ThreadPoolExecutor(1) as pool:
        assert which([np.ones(1)]) == "portable"
        assert pool.submit(which, [np.ones(1)]).result() == "vectors"
    assert which([np.ones(1)]) == "vectors"


def test_a_wrapper_never_reaches_a_fast_kernel(which, wrapped):
    assert which([np.ones(1), wrapped]) == "portable"


def test_mixed_devices_are_refused(which):
    with pytest.raises(devices.DeviceError, match=r"xs\.0 is on the cpu while xs\.1"):
        which([np.ones(1), devices.to(np.ones(1), "remote")])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from plait import devices; devices.implements('k')(lambda: 'plugged')", "plugged"),
        ("import absent_library", "plug-in 'extra' (extra, in plait.kernels) failed to load"),
    ],
)
def test_an_installed_plugin_is_found_or_named(tmp_path, source, expected):
    (tmp_path / "extra.py").write_text(source)
    (info := tmp_path / "extra-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: extra\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[plait.kernels]\nextra = extra\n")
    program = "from plait import devices; print(devices.kernel('k')(lambda: 'portable')())"
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert expected in run.stdout + run.stderr
