import shutil
from pathlib import Path

import numpy as np
import pytest

from plait import cpu
from plait.cpu._runtime._launch import routine

from ..programs import run_program

WORK = "work(10)\nimport sys\nprint('numba' in sys.modules)"


def compiles(cache, source=WORK, **variables):
    result = run_program(source, PLAIT_CACHE_DIR=cache, **variables)
    said = "is compiling" in result.stderr
    assert result.stdout.strip() == str(said)
    return said


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    assert compiles(cache)
    return cache


def test_a_warm_cache_is_silent_and_needs_no_numba(warm):
    assert not compiles(warm)


def test_importing_loads_no_compiler():
    run_program("import sys\nassert not {'numba', 'llvmlite'} & set(sys.modules)")


def test_a_damaged_file_is_compiled_again(warm, tmp_path):
    cache = shutil.copytree(warm, tmp_path / "cache")
    (path,) = (cache / "plait-jit").iterdir()
    path.write_bytes(path.read_bytes()[:-100])
    assert compiles(cache)
    assert not compiles(cache)


def test_another_processor_does_not_get_this_ones_code(warm):
    assert compiles(warm, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")


def test_a_changed_building_block_makes_the_cache_stale(warm, tmp_path):
    copy = shutil.copytree(Path(cpu.__file__).parent, tmp_path / "plait" / "cpu")
    assert not compiles(warm, PYTHONPATH=tmp_path)
    with (copy / "_simd" / "_vectors.py").open("a") as file:
        file.write("# Changed.\n")
    assert compiles(warm, PYTHONPATH=tmp_path)


def test_a_program_whose_package_changes_under_it_stops_and_caches_nothing(tmp_path):
    copy = shutil.copytree(Path(cpu.__file__).parent, tmp_path / "plait" / "cpu")
    source = f"open({str(copy / '_simd' / '_vectors.py')!r}, 'a').write('# Changed.')\nwork()"
    result = run_program(source, succeeds=False, PYTHONPATH=tmp_path, PLAIT_CACHE_DIR=tmp_path)
    assert "Start it again" in result.stderr
    assert not (tmp_path / "plait-jit").exists()


def test_a_cache_that_cannot_be_written_is_reported_and_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert "cannot write" in run_program(WORK, PLAIT_CACHE_DIR=tmp_path / "file").stderr


def test_with_numba_disabled_every_kernel_is_portable():
    assert "declined" in run_program(WORK, succeeds=False, NUMBA_DISABLE_JIT=1).stderr


def test_where_arrays_cannot_be_read_every_kernel_is_portable():
    source = "from plait.jit import _internals\n_internals._describes = lambda *_: False"
    assert "declined" in run_program(WORK, succeeds=False, before=source).stderr


def test_the_insides_of_numba_are_used_in_one_place():
    sources = Path(cpu.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "numba.core" in path.read_text()] == ["_internals.py"]


def test_a_launch_with_the_wrong_arguments_raises_and_runs_nothing():
    x, y = np.ones(4, np.float32), np.zeros(4, np.float32)
    launch = routine("activation.forward", "identity")
    with pytest.raises(TypeError):
        launch(4, 0, x, y, y)
    with pytest.raises(TypeError):
        launch(4.0, 0, x, y)
    assert not y.any()
