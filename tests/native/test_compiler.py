"""The cache of compiled loops, and their threads."""

import threading

import numpy as np
import pytest

from ctuq.native import compiler
from ctuq.native.threads import denormals, run_all
from tests.physics.paths import on_threads


def multiply(code, factor, count, values):
    with code.loop(0, count, 4) as at:
        values[at] = values.vector(at, 4) * factor


@pytest.fixture
def start(tmp_path, monkeypatch):
    """`start(factor)` runs the loop as a new process would, and says whether it had to compile."""
    monkeypatch.setattr(compiler, "user_cache_path", lambda name: tmp_path / "cache" / name)
    builds, build = [], compiler.binding.create_pass_builder
    monkeypatch.setattr(compiler.binding, "create_pass_builder", lambda *a: builds.append(1) or build(*a))

    def run(factor=3):
        monkeypatch.setattr(compiler, "_compiled", compiler.cache(compiler._compiled.__wrapped__))
        builds.clear()
        compiler.call(multiply, (factor,), 8, values := np.arange(12.0))
        assert values.tolist() == [factor * k for k in range(8)] + [8, 9, 10, 11]
        return bool(builds)

    return run


def test_a_loop_is_compiled_once_for_each_code_and_processor(start, monkeypatch):
    assert [start(), start(), start(5), start(5), start()] == [True, False, True, False, False]
    monkeypatch.setattr(compiler, "_processor", lambda: {"cpu": "", "features": ""})
    assert [start(), start()] == [True, False]


@pytest.mark.parametrize("kept", [0, 100])
def test_a_file_that_was_cut_short_is_made_again(start, tmp_path, kept):
    start()
    (file,) = (tmp_path / "cache" / "ctuq").iterdir()
    file.write_bytes(file.read_bytes()[:kept])
    assert [start(), start()] == [True, False]


def test_it_works_where_no_cache_can_be_written(start, tmp_path):
    (tmp_path / "cache").touch()
    assert [start(), start()] == [True, True]


@pytest.mark.parametrize("flushed", [False, True])
def test_tasks_run_at_once_and_treat_subnormal_numbers_as_their_caller_does(flushed):
    together, found, tiny = threading.Barrier(3, timeout=60), [], 1e-308

    def task():
        together.wait()
        found.append(tiny / 100 == 0)

    with on_threads(3), denormals(flushed):
        run_all([task] * 3, 3)
    assert found == [flushed] * 3


def test_an_interrupt_in_any_thread_reaches_the_caller():
    def interrupted():
        raise KeyboardInterrupt

    with on_threads(2), pytest.raises(KeyboardInterrupt):
        run_all([lambda: None, interrupted, lambda: None], 2)
