"""asv benchmarks of the CUDA engine. They are skipped where there is no GPU."""

import torch

import kantor

from . import entropic_workloads as workloads
from .tracked import Tracked, seeded


def on_gpu(*arrays):
    return [torch.tensor(array, device="cuda") for array in arrays]


def points(name, distance=False):
    problem = workloads.SUITE[name](seeded())
    arrays = on_gpu(problem.x, problem.y, problem.a, problem.b)
    if not distance:
        return lambda: kantor.solve_points(*arrays, epsilon=problem.epsilon)
    x = arrays[0].requires_grad_()
    return lambda: torch.autograd.grad(
        kantor.sinkhorn_divergence(*arrays, epsilon=problem.epsilon), x
    )


def batch(name):
    *arrays, epsilon = workloads.BATCHES[name](seeded())
    arrays = on_gpu(*arrays)
    return lambda: kantor.solve(*arrays, epsilon=epsilon)


CALLS = {
    "10,000, d=3, float64": lambda: points("10,000, d=3, 0.05, points"),
    "10,000, d=64": lambda: points("10,000, d=64, 0.01, points 32"),
    "divergence with gradient": lambda: points("1500, d=3, 0.02, points 32", distance=True),
    "batch, own costs": lambda: batch("own costs, 0.05, float32"),
    "batch, one cost": lambda: batch("one cost, 0.05, float32"),
}


class Sinkhorn(Tracked):
    params = list(CALLS)
    param_names = ["problem"]

    def setup(self, name):
        if not (kantor.build_info()["cuda_devices"] and torch.cuda.is_available()):
            raise NotImplementedError("needs a GPU that both kantor and torch can use")
        self.call = CALLS[name]()
        self.run()  # loads the kernels

    def run(self):
        self.call()
        torch.cuda.synchronize()

    def track_device_memory(self, _name):
        """The engine takes all its memory from torch's allocator."""
        torch.cuda.reset_peak_memory_stats()
        self.run()
        return torch.cuda.max_memory_allocated()

    track_device_memory.unit = "bytes"
