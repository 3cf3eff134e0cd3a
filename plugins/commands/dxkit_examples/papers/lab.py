"""The data, models and sizes that the experiments work with."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

import dxkit
import dxkit_zoo
from dxkit import tools

log = logging.getLogger("dxkit.papers")

Size = TypeVar("Size")
# The paper's rectangle for digits. Its lighting has no limit, and ends in blank pictures.
SQUARE = "occlusion:size=10,place=random"


@dataclass(frozen=True)
class Digits:
    """`images` is uint8, `[digits, 28, 28]`."""

    images: np.ndarray
    labels: np.ndarray

    def __getitem__(self, rows: Any) -> "Digits":
        return Digits(self.images[rows], self.labels[rows])

    def tensor(self) -> Tensor:
        return as_tensor(self.images)


@dataclass(frozen=True)
class Subject:
    """One domain: its models and seeds, and the paper's constraint and parameters for it."""

    title: str
    models: Mapping[str, dxkit.Model]
    seeds: Any
    domain: str
    constraint: str
    parameters: Mapping[str, float] = field(default_factory=dict)

    def preset(self, **changes: object) -> str:
        options = ",".join(
            f"{key}={value}" for key, value in {**self.parameters, **changes}.items()
        )
        return f"deepxplore:{options}" if options else "deepxplore"


class Lab:
    """A quick one uses the bundled digits and LeNets, and tables only if there is `data`."""

    def __init__(self, data: Path | None, quick: bool, device: str | None, scratch: Path) -> None:
        self.data, self.quick, self.device, self.scratch = data, quick, device, scratch
        self._subjects: dict[str, Subject] = {}
        self._runs = 0

    def size(self, full: Size, quick: Size) -> Size:
        return quick if self.quick else full

    @cached_property
    def test(self) -> Digits:
        return self._bundled()[:1000] if self.quick else self._read("t10k")

    @cached_property
    def training(self) -> Digits:
        return self._bundled()[1000:] if self.quick else self._read("train")

    @cached_property
    def mnist(self) -> Subject:
        """With the authors' weights, unless quick."""
        models = {
            name: dxkit_zoo.load(name, None if self.quick else self._folder / f"{name}.h5")
            for name in ("lenet1", "lenet4", "lenet5")
        }
        return Subject("MNIST", models, self.test.images[:2000], "image", SQUARE)

    def subjects(self, photos: bool = True) -> Iterator[Subject]:
        """The five domains, with the models and seeds of their demos."""
        yield self.mnist
        if not self.quick:
            if photos:
                yield self._of_demo("imagenet", "ImageNet", "occlusion:size=50,place=random")
            yield self._of_demo("driving", "Driving", "occlusion:size=50,place=random")
        if not self.quick or self.data:
            # The paper limits which features move, and which way, but not how many.
            yield self._of_demo("pdf", "PDF", "columns:count=135,max=10", lambda1=2, s=0.1)
            yield self._of_demo("drebin", "Drebin", "manifest:count=20", lambda2=0.5)

    def search(self, subject: Subject, **settings: Any) -> dxkit.Run:
        self._runs += 1
        usual = {"models": subject.models, "seeds": subject.seeds, "domain": subject.domain}
        usual |= {"constraints": subject.constraint, "device": self.device}
        return dxkit.run(**usual | settings, out=self.scratch / f"run{self._runs}", progress=True)

    def _of_demo(self, name: str, title: str, constraint: str, **parameters: float) -> Subject:
        if name not in self._subjects:
            demo = dxkit_zoo.demo_settings(name, self.data)
            domain = "pdf:rules=paper" if name == "pdf" else demo["domain"]
            exam = tools.examine(demo["models"], demo["seeds"], domain=domain, limit=8)
            models = {key: one.model for key, one in exam.models.items()}
            subject = Subject(title, models, demo["seeds"], domain, constraint, parameters)
            self._subjects[name] = subject
        return self._subjects[name]

    @cached_property
    def _folder(self) -> Path:
        return dxkit_zoo.find_data("mnist", self.data).parent

    def _read(self, part: str) -> Digits:
        kinds = ("images-idx3", "labels-idx1")
        files = (self._folder / f"{part}-{kind}-ubyte.gz" for kind in kinds)
        return Digits(*(tools.ArrayFile(file).read() for file in files))

    def _bundled(self) -> Digits:
        with np.load(dxkit_zoo.DIGITS) as sample:
            return Digits(sample["digits"], sample["labels"])


def as_tensor(images: np.ndarray) -> Tensor:
    return torch.tensor(images)[:, None] / 255


def searched(summary: Mapping[str, Any]) -> int:
    """The seeds on which the models agreed."""
    return summary["screened"] - summary["already_disagree"] - summary["out_of_scope"]
