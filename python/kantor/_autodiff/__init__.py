"""One adapter per framework, each making any `Operation` differentiable."""
