import ctypes
import gc
import os
import weakref
from pathlib import Path

import pytest

from plait import jit
from plait.jit import _cache, _code


def giving(number):
    return f"define i32 @number() {{ ret i32 {number} }}"


def call(code):
    return ctypes.CFUNCTYPE(ctypes.c_int32)(code.address("number"))()


@pytest.fixture
def compiled(monkeypatch):
    """The texts that reach the compiler."""
    texts, compile_text = [], _code._compile
    monkeypatch.setattr(_code, "_compile", lambda text: texts.append(text) or compile_text(text))
    return texts


def test_importing_does_not_load_llvm(run):
    assert run("import sys; print('llvmlite' in sys.modules)") == "False"


def test_modules_that_export_one_name_are_kept_apart():
    first, second = jit.load_module(giving(1)), jit.load_module(giving(2))
    assert (call(first), call(second)) == (1, 2)
    with pytest.raises(LookupError, match="'other'"):
        first.address("other")


def test_a_module_reads_the_symbols_that_it_is_given():
    word = ctypes.c_int32(41)
    text = """@test_word = external global i32
        define i32 @number() { %x = load i32, ptr @test_word ret i32 %x }"""
    assert call(jit.load_module(text, {"test_word": ctypes.addressof(word)})) == 41


def test_code_is_shared_while_it_is_used_and_then_freed_and_read_from_disk(compiled):
    code = jit.load_module(giving(3))
    assert jit.load_module(giving(3)) is code
    watcher = weakref.ref(code)
    del code
    gc.collect()
    assert watcher() is None
    assert call(jit.load_module(giving(3))) == 3
    assert len(compiled) == 1


def test_a_damaged_or_misnamed_file_is_not_run(compiled):
    jit.load_module(giving(4))
    (path,) = jit.cache_directory().iterdir()
    path.write_bytes(path.read_bytes()[:-40])
    assert call(jit.load_module(giving(4))) == 4
    jit.load_module(giving(5))
    (other,) = set(jit.cache_directory().iterdir()) - {path}
    other.replace(path)
    assert call(jit.load_module(giving(4))) == 4
    assert len(compiled) == 4


def test_what_has_gone_unused_longest_is_evicted(compiled, monkeypatch):
    monkeypatch.setattr(_cache, "_MOST_FILES", 6)
    for number in range(10, 40):
        jit.load_module(giving(number))
        files = list(jit.cache_directory().iterdir())
        assert len(files) <= 6
        for path in files:  # A minute passes.
            os.utime(path, (0, path.stat().st_mtime - 60))
        jit.load_module(giving(10))
    assert compiled.count(giving(10)) == 1
    jit.load_module(giving(11))
    assert compiled.count(giving(11)) == 2


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path / "file"))
    code = jit.load_module(giving(6))
    assert call(code) == 6
    assert code.cache_error


def test_the_first_variable_that_is_set_names_the_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "numba"))
    assert jit.cache_directory().parent == tmp_path
    monkeypatch.delenv("PLAIT_CACHE_DIR")
    assert jit.cache_directory().parent == tmp_path / "numba"


def test_a_tilde_is_the_home_folder(monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE_DIR", "~/code")
    assert jit.cache_directory() == Path.home() / "code" / "plait-jit"


def test_another_processor_does_not_get_this_ones_code(run):
    jit.load_module(giving(7))
    source = f"jit.load_module({giving(7)!r}); print(jit.target().cpu)"
    assert run(source, NUMBA_CPU_NAME="generic") == "generic"
    assert len(list(jit.cache_directory().iterdir())) == 2
