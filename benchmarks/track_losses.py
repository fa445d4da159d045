"""asv benchmarks of the loss over labels, with its gradient."""

import numpy as np

from kantor.losses import Tags, loss_and_gradient

from . import loss_workloads as workloads

BATCHES = {name: (make, None) for name, make in workloads.EXACT.items()}
BATCHES |= workloads.SPARSE | workloads.DENSE


class Loss:
    params = list(BATCHES)
    param_names = ["problem"]

    def setup(self, name):
        make, self.epsilon = BATCHES[name]
        self.batch = make(np.random.default_rng(0))

    def time_loss(self, name):
        loss_and_gradient(*self.batch, epsilon=self.epsilon)


class ClassLoss:
    params = [workloads.CLASSES]
    param_names = ["shape"]

    def setup(self, shape):
        self.batch = workloads.class_batch(np.random.default_rng(0), shape)

    def time_loss(self, shape):
        loss_and_gradient(*self.batch, axis=1)


class ExtremeLoss(Loss):
    params = list(workloads.EXTREME)

    def setup(self, name):
        rng = np.random.default_rng(0)
        make, self.epsilon = workloads.EXTREME[name]
        logits = rng.standard_normal((workloads.BATCH, workloads.LABELS), np.float32)
        self.batch = logits, Tags(workloads.extreme_tags(rng)), make(rng)

    def peakmem_loss(self, name):
        self.time_loss(name)
