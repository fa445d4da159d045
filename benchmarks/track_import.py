"""asv benchmarks of what every other one starts from."""


def timeraw_import():
    return "import kantor", "import numpy"


def peakmem_idle():
    """What every peak includes: Python, NumPy and kantor."""
    import kantor  # noqa: F401
