import sys

import numpy as np
import pytest
import torch

import dxkit
from dxkit_zoo import DIGITS, recipe
from dxkit_zoo.loader import load
from tests import independent


def right(model, digits, labels):
    with torch.no_grad():
        batches = (torch.tensor(digits)[:, None] / 255).split(500)
        return int((torch.cat([model(one) for one in batches]).argmax(1).numpy() == labels).sum())


@pytest.fixture(scope="module")
def test_set(mnist):
    return (
        independent.read_digits(mnist / "t10k-images-idx3-ubyte.gz"),
        independent.read_labels(mnist / "t10k-labels-idx1-ubyte.gz"),
    )


@pytest.mark.parametrize(("name", "count"), [("lenet1", 9788), ("lenet4", 9852), ("lenet5", 9881)])
def test_the_authors_weights_load_exactly(mnist, test_set, name, count):
    assert right(load(name, mnist / f"{name}.h5"), *test_set) == count


@pytest.mark.parametrize(("name", "least"), [("lenet1", 9830), ("lenet4", 9860), ("lenet5", 9890)])
def test_the_bundled_lenets_are_accurate(test_set, name, least):
    assert right(load(name), *test_set) >= least


def test_the_bundled_digits_are_the_first_test_digits(test_set):
    with np.load(DIGITS) as bundled:
        assert np.array_equal(bundled["digits"], test_set[0][:2000])
        assert np.array_equal(bundled["labels"], test_set[1][:2000])


def test_the_recipe_learns(digits):
    labels = np.load(DIGITS)["labels"]
    inputs = torch.tensor(digits[:1500])[:, None] / 255
    network = recipe.train("lenet1", inputs, torch.tensor(labels[:1500]).long(), epochs=6)
    assert right(network, digits[1500:], labels[1500:]) > 400


def test_weights_of_another_lenet_are_refused(mnist):
    with pytest.raises(dxkit.InputError, match="another network"):
        load("lenet4", mnist / "lenet5.h5")


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(dxkit.InputError, match="pip install h5py"):
        load("lenet1", "weights.h5")
