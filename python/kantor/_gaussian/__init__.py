"""The geometry of Gaussians, which several layers build on."""
