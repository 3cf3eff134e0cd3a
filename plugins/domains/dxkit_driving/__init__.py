"""Dash-camera frames, and models that steer."""

from collections.abc import Iterator

import dxkit


@dxkit.hookimpl
def dxkit_domains() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "driving", "dxkit_driving.domain:Frames", "Dash-camera frames, for models that steer."
    )


@dxkit.hookimpl
def dxkit_oracles() -> Iterator[dxkit.Component]:
    yield dxkit.Component(
        "steering", "dxkit_driving.steering:Steering", "Two models steer apart, left and right."
    )
