"""The gallery as Everruns' clients read it."""

from __future__ import annotations

from ...compiler.presets.gallery import presets


def examples() -> dict[str, object]:
    return {"examples": [preset.listing() for preset in presets() if preset.has_checks]}
