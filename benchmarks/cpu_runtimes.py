"""The convnets on OpenVINO and on ONNX Runtime, one thread, in milliseconds. Needs onnx and onnxruntime."""

import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import QuantType, quantize_static

from engines.cpu.openvino_runner import open_runner
from engines.runner import Arrays, Graph
from tracker.model import DEFAULT_MODEL, load_model


def milliseconds(call: Callable[[], object]) -> str:
    return f"{1000 * np.median(timeit.repeat(call, number=1, repeat=100)):.2f}"


def session(path: Path, folded: Path | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if folded:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
    return onnxruntime.InferenceSession(path, options)


def onnx_runtime_times(graph: Graph, inputs: Arrays, folder: Path) -> list[str]:
    """ONNX Runtime gets int8 from its own quantiser, so that it is at its best."""
    whole, folded, int8 = (folder / f"{name}.onnx" for name in ("whole", "folded", "int8"))
    onnx.save(onnx.load(graph.path), whole)
    session(whole, folded)
    reader = SimpleNamespace(get_next=partial(next, iter([inputs]), None))
    quantize_static(folded, int8, reader, per_channel=True, activation_type=QuantType.QUInt8)
    return [milliseconds(partial(session(path).run, None, inputs)) for path in (folded, int8)]


@click.command(help=__doc__)
def main() -> None:
    onnxruntime.disable_telemetry_events()
    model = load_model(DEFAULT_MODEL)
    click.echo("| Net | OpenVINO fp32 | OpenVINO int8 | ONNX Runtime fp32 | ONNX Runtime int8 |\n" + "|---" * 5 + "|")
    for net in ("scan", "part"):
        graphs = [model.graphs(precision)[net] for precision in ("fp32", "int8")]
        inputs = {
            name: np.resize(array, (1, *graphs[0].shapes[name][1][1:])) for name, array in graphs[0].example().items()
        }
        times = [milliseconds(partial(open_runner(graph, 1), inputs)) for graph in graphs]
        with tempfile.TemporaryDirectory() as folder:
            times += onnx_runtime_times(graphs[0], inputs, Path(folder))
        click.echo(f"| {net} | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
