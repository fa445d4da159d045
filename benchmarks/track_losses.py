"""asv benchmarks of the loss over labels, with its gradient."""

from functools import partial

import numpy as np

from kantor.losses import Tags, loss_and_gradient

from . import loss_workloads as workloads
from .tracked import Tracked, seeded

BATCHES = {name: (make, None) for name, make in workloads.EXACT.items()}
BATCHES |= workloads.SPARSE | workloads.DENSE


class Loss(Tracked):
    params = [
        "30 labels, dense",
        "100 labels, 10 tags",
        "1,000 labels, 3 tags",
        "Corel5k tags, epsilon 0.05",
        "100 labels, d = 3, epsilon 0.05",
    ]
    param_names = ["problem"]

    def setup(self, name):
        make, epsilon = BATCHES[name]
        self.run = partial(loss_and_gradient, *make(seeded()), epsilon=epsilon)


class RelaxedLoss(Tracked):
    params = ["100 labels, dense", "1,000 labels, 3 tags"]
    param_names = ["problem"]

    def setup(self, name):
        self.run = partial(loss_and_gradient, *BATCHES[name][0](seeded()), epsilon=0.1, relax=1)


class ClassLoss(Tracked):
    params = [[(32, 10), (8, 21, 128, 128)]]
    param_names = ["shape"]

    def setup(self, shape):
        self.run = partial(loss_and_gradient, *workloads.class_batch(seeded(), shape), axis=1)


class ExtremeLoss(Tracked):
    params = ["embeddings, d = 50", "tree, 10 branches"]
    param_names = ["problem"]

    def setup(self, name):
        rng = seeded()
        make, epsilon = workloads.EXTREME[name]
        logits = rng.standard_normal((32, workloads.LABELS), np.float32)
        tags = Tags(workloads.extreme_tags(rng)[: len(logits)])
        self.run = partial(loss_and_gradient, logits, tags, make(rng), epsilon=epsilon)
