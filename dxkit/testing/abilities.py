"""Tell a plugin's author what dxkit sees in a component, since a misspelt member is ignored."""

import warnings

from dxkit.protocols.abilities import abilities


def report_abilities(kind: str, component: object) -> None:
    """Call it from the check itself, so that warnings point at the test that called that."""
    found, name = abilities(kind, component), f"The {kind} {type(component).__name__}"
    met = ", ".join(protocol.__name__ for protocol in found.met)
    print(f"{name} meets {f'these optional protocols: {met}' if met else 'no optional protocol'}.")
    for flaw in (*found.near_misses, *found.incomplete):
        warnings.warn(f"{name} {flaw}", stacklevel=3)
