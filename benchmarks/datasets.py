"""Real data for tests and benchmarks. It is not part of the repository; see docs/development.md."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

DIRECTORY = Path(os.environ.get("KANTOR_DATA", Path(__file__).parents[2] / "shared" / "data"))


class MissingDataError(NotImplementedError):
    """A data set is absent. asv skips a benchmark whose set-up raises this."""


def load(name):
    path = DIRECTORY / f"{name}.npz"
    if not path.exists():
        raise MissingDataError(f"{path.name} is not in {DIRECTORY}; set KANTOR_DATA")
    return np.load(path, allow_pickle=False)


def pixels(size):
    return np.indices((size, size)).reshape(2, -1).T.astype(float)


def dotmark(kind, size, first=0, second=1):
    """Two images of one class, with their integer masses."""
    data = load("dotmark")
    images = data[f"images{size}"][list(data["classes"]).index(kind)]
    return images[first], images[second]


def cytometry():
    data = load("flow_cytometry")
    channels = [list(data["channels"]).index(c) for c in ("FSC-A", "SSC-A", "V2-A", "Y2-A", "B1-A")]
    wells = (data[well][:, channels].astype(float) for well in ("CFP_Well_A4", "RFP_Well_A3"))
    return tuple(np.arcsinh(well / 150) for well in wells)


def colours():
    data = load("colour_clouds")
    strides = {"chelsea": 27, "coffee": 48}
    return tuple(data[name].reshape(-1, 3)[::step][:5000] / 255 for name, step in strides.items())


def digits():
    """USPS and MNIST digits, scaled to unit length."""
    data = load("usps_mnist")
    sets = (data[name].astype(float) for name in ("X_usps", "X_mnist"))
    return tuple(x / np.linalg.norm(x, axis=1, keepdims=True) for x in sets)


def office(domain):
    """SURF histograms of one Office-Caltech domain, standardised."""
    x = load("office_caltech_surf")[f"X_{domain}"].astype(float)
    x /= x.sum(axis=1, keepdims=True)
    deviation = x.std(axis=0)
    return (x - x.mean(axis=0)) / np.where(deviation > 0, deviation, 1)
