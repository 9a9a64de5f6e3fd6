"""ONNX graphs to TensorRT engines. One path serves TensorRT 10, 11 and TensorRT for RTX."""

import hashlib
import importlib
import importlib.util
import logging
import re
from functools import cache
from pathlib import Path
from typing import Any

from engines.errors import PosestreamError, last_line
from engines.runner import Graph

log = logging.getLogger("posestream")


@cache
def import_tensorrt() -> Any:
    for name in ("tensorrt", "tensorrt_rtx"):
        if importlib.util.find_spec(name):
            try:
                return importlib.import_module(name)
            except (ImportError, OSError) as error:
                raise PosestreamError(f"{name} is installed but does not load: {last_line(error)}") from error
    raise PosestreamError("TensorRT is not installed; it comes with the gpu extra")


def tensorrt_version() -> str:
    trt = import_tensorrt()
    return f"{trt.__name__} {trt.__version__}"


@cache
def tensorrt_logger() -> Any:
    """The process's one logger. It holds back messages, so that a failure can be told in one line."""
    trt = import_tensorrt()

    class Logger(trt.ILogger):  # type: ignore[name-defined]
        last_error = "it gave no reason"

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self.last_error = last_line(message)
            log.debug("TensorRT: %s", message)

    return Logger()


def build_engine(graph: Graph, for_this_gpu: bool) -> bytes:
    """Build a strongly typed engine: its precision is the graph's own.

    TensorRT for RTX can build without a GPU, for every card that it supports.
    """
    trt, logger = import_tensorrt(), tensorrt_logger()
    portable = hasattr(trt, "ComputeCapability")
    if not (portable or for_this_gpu):
        raise PosestreamError(f"{tensorrt_version()} builds engines only on a GPU; tensorrt-rtx needs none")
    log.info("Building a TensorRT engine for %s. This is done once, and can take minutes.", graph.path.name)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(str(graph.path)):
        reason = parser.get_error(0) if parser.num_errors else logger.last_error
        raise PosestreamError(f"{graph.path}: TensorRT cannot read it: {last_line(reason)}")
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    for name, shapes in graph.shapes.items():
        profile.set_shape(name, *shapes)
    config.add_optimization_profile(profile)
    if hasattr(
        trt.BuilderFlag, "REQUIRE_USER_ALLOCATION"
    ):  # without it, RTX allocates as it runs, which no graph can capture
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)
    if portable and for_this_gpu:
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise PosestreamError(f"{graph.path}: TensorRT cannot build it: {logger.last_error}")
    return bytes(engine)


def engine_path(graph: Graph, gpu_name: str | None, folder: Path) -> Path:
    """Where the engine for this graph, TensorRT version and GPU belongs. No GPU means a portable engine."""
    key = hashlib.sha256(repr((graph.digest, graph.shapes)).encode()).hexdigest()[:16]
    name = f"{graph.path.stem} {key} {tensorrt_version()} {gpu_name or 'portable'}"
    return folder / (re.sub(r"[^\w.]+", "-", name) + ".engine")
