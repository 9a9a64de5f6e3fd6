"""int8 after training: quantise and dequantise pairs around the convolutions and the large linear layers.

The weights are quantised inside the graph, so the int8 graph needs no copy of them.
"""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy

import numpy as np
import onnx
from onnx import helper, numpy_helper

from engines.cpu.openvino_runner import import_openvino
from engines.runner import Arrays
from train.weights import LARGE, WEIGHT_LEVELS

#: This leaves the picture's bytes as they are. With exactly 1, OpenVINO would run the first convolution in fp32.
PICTURE_STEP = 1.001


def quantised(model: onnx.ModelProto, calibration: Iterable[Arrays]) -> onnx.ModelProto:
    model = deepcopy(model)
    graph = model.graph
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    every_conv = [node for node in graph.node if node.op_type == "Conv"]
    convs = [node for node in every_conv if node.input[1].endswith(".weight")]  # fixed filters stay in fp32
    reads_bytes = convs[0] == every_conv[0]
    if not reads_bytes:  # on a picture that has been normalised to signed values, OpenVINO's int8 gives wrong sums
        convs = [node for node in convs if node.input[0] != convs[0].input[0]]
    conv_outputs = {node.output[0] for node in convs}
    sums = [node for node in graph.node if node.op_type == "Add" and conv_outputs & set(node.input)]
    layers = convs + [node for node in graph.node if node.op_type == "Gemm" and weights[node.input[1]].size >= LARGE]
    activations = sorted({node.input[0] for node in layers} | {name for node in sums for name in node.input})
    grids = {name: _activation_grid(*span) for name, span in _ranges(model, activations, calibration).items()}
    if reads_bytes:
        grids[convs[0].input[0]] = np.array(PICTURE_STEP), np.uint8
    pools = [node for node in graph.node if node.op_type == "MaxPool" and node.output[0] in grids]
    grids |= {node.input[0]: grids[node.output[0]] for node in pools}
    for node in layers:
        weight = weights[node.input[1]]
        largest = np.abs(weight).reshape(len(weight), -1).max(1)
        grids[node.input[1]] = np.maximum(largest, 1e-8) / WEIGHT_LEVELS, np.int8
    nodes, done = [], set()
    for node in graph.node:
        for index, name in enumerate(node.input):
            if name in grids and (node in layers or node in sums or node in pools):
                if name not in done:
                    nodes += _round_trip(graph, name, *grids[name])
                    done.add(name)
                node.input[index] = name + ".rounded"
        nodes.append(deepcopy(node))
    graph.ClearField("node")
    graph.node.extend(nodes)
    return model


def _ranges(model: onnx.ModelProto, names: list[str], calibration: Iterable[Arrays]) -> dict[str, np.ndarray]:
    """Each tensor's lowest and highest value, averaged over the calibration inputs to discount outliers."""
    probed = deepcopy(model)
    probed.graph.ClearField("output")
    probed.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    core = import_openvino().Core()
    net = core.compile_model(core.read_model(probed.SerializeToString()), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    spans = defaultdict(list)
    for inputs in calibration:
        outputs = net(inputs, share_outputs=True)
        for name in names:
            spans[name].append((outputs[name].min(), outputs[name].max()))
    return {name: np.mean(each, 0) for name, each in spans.items()}


def _activation_grid(lowest: float, highest: float) -> tuple[np.ndarray, type]:
    """The step and integer type. Zero points are all 0, which keeps the convolutions simple and fast."""
    if lowest >= 0:
        return np.array(max(highest, 1e-6) / 255), np.uint8
    return np.array(max(-lowest, highest) / 127), np.int8


def _round_trip(graph: onnx.GraphProto, name: str, step: np.ndarray, integer: type) -> list[onnx.NodeProto]:
    grid = {name + ".step": step.astype(np.float32), name + ".zero": np.zeros(step.shape, integer)}
    graph.initializer.extend(numpy_helper.from_array(array, key) for key, array in grid.items())
    return [
        helper.make_node("QuantizeLinear", [name, *grid], [name + ".integer"], axis=0),
        helper.make_node("DequantizeLinear", [name + ".integer", *grid], [name + ".rounded"], axis=0),
    ]
