"""Wasserstein GANs in torch, with critics that can be checked against the exact distance."""

from kantor._extras import optional_imports

with optional_imports():
    from kantor.gan._critic import Critic
    from kantor.gan._diagnosis import Diagnosis, diagnose
    from kantor.gan._estimate import estimate_w1, fit_critic
    from kantor.gan._losses import minibatch_energy_distance, sinkhorn_loss
    from kantor.gan._trainer import WGAN

__all__ = [
    "WGAN",
    "Critic",
    "Diagnosis",
    "diagnose",
    "estimate_w1",
    "fit_critic",
    "minibatch_energy_distance",
    "sinkhorn_loss",
]
