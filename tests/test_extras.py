"""The error for a missing extra. `make packaging` meets it in every layer, in a bare install."""

import pytest

from kantor._extras import optional_imports


def test_a_missing_package_names_its_extra():
    with pytest.raises(ModuleNotFoundError, match=r"kantor\[plot\]") as caught, optional_imports():
        raise ModuleNotFoundError("No module named 'matplotlib'", name="matplotlib")
    assert caught.value.name == "matplotlib"


@pytest.mark.parametrize("name", ["kiwisolver", "torch._C"])
def test_a_broken_install_keeps_its_own_error(name):
    error = ModuleNotFoundError(f"No module named {name!r}", name=name)
    with pytest.raises(ModuleNotFoundError) as caught, optional_imports():
        raise error
    assert caught.value is error
