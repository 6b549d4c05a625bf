"""Fixtures for every test. This file needs only NumPy and pytest, because the kernel tests run where little else is."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import fastpca


def pytest_addoption(parser):
    parser.addoption("--shipped-constants", action="store_true", help="patch none of the library's thresholds")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _default_threads():
    yield
    fastpca.set_num_threads(None)


@pytest.fixture
def run_python():
    """Runs code in a new interpreter, which must succeed, and returns what it printed. None unsets a variable."""

    def run(code, **variables):
        environment = {name: value for name, value in (os.environ | variables).items() if value is not None}
        command = [sys.executable, "-c", textwrap.dedent(code)]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    return run


@pytest.fixture(autouse=True)
def sparse_stays_sparse(monkeypatch, pytestconfig):
    """Tiny sparse matrices are read as arrays, which would leave the sparse kernels untested on hard inputs."""
    if not pytestconfig.getoption("--shipped-constants"):
        monkeypatch.setattr("fastpca._sources.sparse._TINY", 0)
