"""asv benchmarks of what every other one starts from."""


def timeraw_import():
    return "import kantor", "import numpy"


def peakmem_idle():
    """What each peak includes: Python, and the libraries that the benchmarks import."""
