"""The GPU report's own code, so that it works when a GPU comes."""

import re

import numpy as np
import torch

from benchmarks.gpu_report import latency, many_sources
from benchmarks.torch_stand_in import torch_modules
from engines.cpu.openvino_runner import open_runner
from tracker.model import load_model


def test_the_benchmark_has_about_eight_people_from_either_kind_of_frame(tensorrt):
    label, *_, nv12, bgr = latency("fast", 2, with_peer=False)
    assert label.startswith("Engine: tensorrt")
    assert all(4 <= float(row.split("|")[-2]) <= 10 for row in (nv12, bgr))


def test_the_stand_ins_nets_are_the_models():
    model = load_model("fast")
    for name, (module, outputs) in torch_modules(model).items():
        graph = model.graphs("fp32")[name]
        expected = open_runner(graph, 1)(graph.example())
        for output, actual in zip(
            outputs, module.float()(*map(torch.from_numpy, graph.example().values())), strict=True
        ):
            np.testing.assert_allclose(actual.detach(), expected[output], atol=0.02)


def test_many_sources_share_one_engine(stand_in):
    *_, line = many_sources("fast", 2, 1, (160, 90))
    assert re.fullmatch(r"2 sources with \d\.\d people each: \d+ frames per second in all\.", line)
