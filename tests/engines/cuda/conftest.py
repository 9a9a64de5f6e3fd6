"""These tests run on the GPU if there is one, and on the emulator if not, with each driver that is installed."""

import importlib.util
import os
import shutil
import sys
from types import SimpleNamespace

import pytest

from engines import choice
from engines.cuda import tensorrt_build, tensorrt_net
from engines.cuda.gpu import open_gpu
from tests.engines.cuda.emulator.tensorrt_stand_in import StandIn
from tests.machine import HAS_GPU, needs_gpu

DRIVERS = [
    name for name, module in (("cuda-bindings", "cuda"), ("pycuda", "pycuda")) if importlib.util.find_spec(module)
]


@pytest.fixture(scope="session")
def _library(tmp_path_factory):
    if HAS_GPU:
        return None
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("the GPU emulator needs Linux and g++")
    from tests.engines.cuda.emulator import install

    library, flags = install(tmp_path_factory.mktemp("emulator")), sys.getdlopenflags()
    if "pycuda" in DRIVERS:
        sys.setdlopenflags(os.RTLD_LAZY)  # it links to many functions that the emulator lacks
        importlib.import_module("pycuda.driver")
        sys.setdlopenflags(flags)
    return library


@pytest.fixture(params=DRIVERS)
def driver(request, _library):
    return request.param


@pytest.fixture
def gpu(driver):
    opened = open_gpu(driver)
    with opened.driver.current():
        yield opened


@pytest.fixture
def emulated(_library):
    """The emulator's counters and settings."""
    if HAS_GPU:
        pytest.skip("needs the emulator, which a real driver displaces")
    from tests.engines.cuda.emulator import State

    state = State.in_dll(_library, "emulated")
    settings = state.present, state.version, state.memory_left
    yield state
    state.present, state.version, state.memory_left = settings


@pytest.fixture
def stand_in(_library, emulated, monkeypatch):
    """Puts the CPU runtime in TensorRT's place."""
    module = StandIn(_library)
    for user in (choice, tensorrt_build, tensorrt_net):
        monkeypatch.setattr(user, "import_tensorrt", lambda: module)
    monkeypatch.setattr(tensorrt_net, "build_engine", module.build_engine)
    monkeypatch.setattr(tensorrt_net, "tensorrt_logger", lambda: SimpleNamespace(last_error="refused"))
    return module


@pytest.fixture(params=["stand-in", pytest.param("real", marks=needs_gpu)])
def tensorrt(request):
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    elif not any(map(importlib.util.find_spec, ("tensorrt", "tensorrt_rtx"))):
        pytest.skip("TensorRT is not installed")
