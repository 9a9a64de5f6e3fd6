"""Nets to ONNX graphs."""

import logging
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn
from torch.export import Dim

from engines.geometry import WINDOW
from engines.pyramid import ALIGNMENT
from engines.runner import Arrays
from tracker.model import graph_file, weights_file
from train.deploy import Deployed
from train.losses import PartTask, ScanTask
from train.quantise import quantised
from train.weights import STEPS, byte_ranges, fill, read_compact, store_weights

#: The newest that TensorRT 10.3 reads is 20.
OPSET = 18

Net = TypeVar("Net", bound=nn.Module)


def to_onnx(net: nn.Module, inputs: dict[str, Tensor], axes: dict[int, object], outputs: list[str]) -> onnx.ModelProto:
    """`axes` are the dynamic ones, the same for every input."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            net.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=(axes,) * len(inputs),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter's notes hold stack traces, with the paths of the machine that it ran on.
    graph = model.graph
    noted: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for item in noted:
        item.ClearField("metadata_props")
    model.graph.ClearField("value_info")
    return model


def export_convnet(
    name: str, task: ScanTask | PartTask, calibration: Iterable[Arrays], folder: Path, large: int
) -> None:
    """Write a net's weights, with layers of `large` or more in int8, and the three graphs that share them."""
    store_weights(task, folder / weights_file(name), large)
    net = Deployed(task.net)
    fill(net, read_compact(folder / weights_file(name)))  # rounded as the stored weights are
    write_graphs(name, net, _convnet_graph, calibration, folder)


def write_graphs(
    name: str, net: Net, graph_of: Callable[[Net], onnx.ModelProto], calibration: Iterable[Arrays], folder: Path
) -> None:
    """Write a graph for each precision, which reads the weights file that is in `folder`. Leaves `net` in fp16."""
    graphs = {"fp32": graph_of(net)}
    graphs["int8"] = quantised(graphs["fp32"], calibration)
    graphs["fp16"] = graph_of(net.half())
    for precision, model in graphs.items():
        _read_weights_from(folder / weights_file(name), model.graph)
        (folder / graph_file(name, precision)).write_bytes(model.SerializeToString())


def _convnet_graph(net: Deployed) -> onnx.ModelProto:
    axes: dict[int, object] = {0: Dim("count")}
    if net.scans:
        axes = {1: ALIGNMENT * Dim("rows"), 2: ALIGNMENT * Dim("columns")}
    example = torch.zeros(1 if net.scans else 2, *WINDOW, 3, dtype=torch.uint8)
    return to_onnx(net, {net.input: example}, axes, net.outputs)


def _read_weights_from(file: Path, graph: onnx.GraphProto) -> None:
    """Turn the initialisers that `file` holds into references to it, converted to the type that the graph wants."""
    ranges = byte_ranges(file)

    def stored(name: str, kind: int, shape: Iterable[int]) -> TensorProto:
        tensor = TensorProto(name=f"{name}.stored", data_type=kind, dims=shape, data_location=TensorProto.EXTERNAL)
        for key, value in zip(("location", "offset", "length"), (file.name, *ranges[name]), strict=True):
            tensor.external_data.add(key=key, value=str(value))
        return tensor

    for tensor in [tensor for tensor in graph.initializer if tensor.name in ranges]:
        name, compact = tensor.name, tensor.name + STEPS in ranges
        read = f"{name}.restored" if compact else f"{name}.stored"
        graph.node.insert(0, helper.make_node("Cast", [read], [name], to=tensor.data_type))
        if compact:
            graph.initializer.append(stored(name + STEPS, TensorProto.FLOAT, tensor.dims[:1]))
            inputs = [f"{name}.stored", f"{name}{STEPS}.stored"]
            graph.node.insert(0, helper.make_node("DequantizeLinear", inputs, [read], axis=0))
        tensor.CopyFrom(stored(name, TensorProto.INT8 if compact else TensorProto.FLOAT16, tensor.dims))
