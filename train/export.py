"""Nets to ONNX graphs."""

import logging
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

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
from train.weights import byte_ranges, store_weights

#: The newest that TensorRT 10.3 reads is 20.
OPSET = 18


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


def export_convnet(name: str, task: ScanTask | PartTask, calibration: Iterable[Arrays], folder: Path) -> None:
    """Write a net's weights, and the fp32, int8 and fp16 graphs that share them."""
    weights = folder / weights_file(name)
    store_weights(task, weights)
    net = Deployed(task.net).half().float()  # rounded as the stored weights are
    graphs = {"fp32": _convnet_graph(net)}
    graphs["int8"] = quantised(graphs["fp32"], calibration)
    graphs["fp16"] = _convnet_graph(net.half())
    for precision, model in graphs.items():
        _read_weights_from(weights, model.graph)
        (folder / graph_file(name, precision)).write_bytes(model.SerializeToString())


def _convnet_graph(net: Deployed) -> onnx.ModelProto:
    axes: dict[int, object] = {0: Dim("count")}
    if net.scans:
        axes = {1: ALIGNMENT * Dim("rows"), 2: ALIGNMENT * Dim("columns")}
    example = torch.zeros(1 if net.scans else 2, *WINDOW, 3, dtype=torch.uint8)
    return to_onnx(net, {net.input: example}, axes, net.outputs)


def _read_weights_from(file: Path, graph: onnx.GraphProto) -> None:
    """Turn the initialisers that `file` holds into references to it, cast where the graph wants fp32."""
    ranges = byte_ranges(file)
    for tensor in graph.initializer:
        if tensor.name not in ranges:
            continue
        offset, length = ranges[tensor.name]
        tensor.ClearField("raw_data")
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": file.name, "offset": offset, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))
        if tensor.data_type == TensorProto.FLOAT:
            stored = tensor.name + ".fp16"
            graph.node.insert(0, helper.make_node("Cast", [stored], [tensor.name], to=TensorProto.FLOAT))
            tensor.name, tensor.data_type = stored, TensorProto.FLOAT16
