"""Pairs of models whose right verdict is known from how they were made.

A sound pair must pass `dxkit compare`, and a broken one must be DIFFERENT. Where a layer is named,
it must be the pair's `layer`.
"""
