"""Nets in PyTorch between the CUDA backend's kernels, for GPUs on which TensorRT cannot run."""

import torch
from torch import nn

from engines.backend import Named
from engines.choice import Engine
from engines.cuda.backend import CudaBackend
from engines.cuda.driver import Step, Stream
from engines.cuda.gpu import Gpu
from engines.cuda.plan import Net
from engines.device_arrays import DeviceArray
from tracker.model import Model, weights_file
from train.deploy import Deployed
from train.networks import PartNet, ScanNet
from train.rescorer import load_rescorer
from train.weights import restore_net, stored_size


class TorchNet:
    """Each binding replays a CUDA graph of PyTorch's own."""

    def __init__(self, module: nn.Module, outputs: list[str]) -> None:
        self._module, self._outputs = module.eval().requires_grad_(False).cuda(), outputs

    def bind(self, inputs: Named, stream: Stream, captured: bool) -> tuple[Named, Step]:
        tensors = [torch.as_tensor(array, device="cuda") for array in inputs.values()]
        ours, graph = torch.cuda.ExternalStream(stream.handle), torch.cuda.CUDAGraph()
        with torch.cuda.stream(ours):
            self._module(*tensors)
        with torch.cuda.graph(graph, stream=ours, capture_error_mode="relaxed"):
            outputs = [output.float().contiguous() for output in self._module(*tensors)]

        def replay() -> None:
            with torch.cuda.stream(ours):
                graph.replay()

        views = (DeviceArray.packed(output.data_ptr(), tuple(output.shape), "f4", output) for output in outputs)
        return dict(zip(self._outputs, views, strict=True)), replay


def torch_modules(model: Model) -> dict[str, tuple[nn.Module, list[str]]]:
    """Each net, and the names of its outputs."""
    modules: dict[str, tuple[nn.Module, list[str]]] = {
        "rescorer": (load_rescorer(model.folder), ["score", "residuals"])
    }
    size = stored_size(model.folder / weights_file("part"))
    for name, net in (("scan", ScanNet()), ("part", PartNet(size=size))):
        restore_net(net, model.folder / weights_file(name))
        deployed = Deployed(net)
        modules[name] = deployed.half().to(memory_format=torch.channels_last), deployed.outputs
    return modules


def stand_in_engine(model: Model, gpu: Gpu) -> Engine:
    nets: dict[str, Net] = {name: TorchNet(*parts) for name, parts in torch_modules(model).items()}
    backend = CudaBackend(gpu, nets, model.priors, graphs=False)
    return Engine("PyTorch stand-in", "fp16", gpu.driver.name, backend, tuple(nets))
