"""From a detector's name, class or instance to a blueprint that makes fresh copies of it."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from firstalarm.detectors.adapt import own
from firstalarm.detectors.building import Draft
from firstalarm.detectors.catalogue import BUILT_IN, PREFIXES
from firstalarm.detectors.importing import find
from firstalarm.replay.capture import Capture
from firstalarm.replay.contract import Detector
from firstalarm.replay.errors import import_extra, unknown_name
from firstalarm.replay.events import Layout
from firstalarm.replay.learning import blamed_on_detector
from firstalarm.replay.settings import Settings


@dataclass(frozen=True)
class Blueprint:
    """It can be sent to another process."""

    name: str
    given: Any
    params: Mapping[str, Any]
    seed: int
    # Where the user was, for names of files and modules.
    folder: Path

    def target(self) -> tuple[Any, tuple[str, ...], dict[str, Any]]:
        """The class, function or instance, with its arguments and parameters."""
        params = dict(self.params)
        if not isinstance(self.given, str):
            return self.given, (), params
        if entry := BUILT_IN.get(self.given):
            module, name = entry.target.split(":")
            if entry.extra:
                import_extra(entry.needs, entry.extra)
            return getattr(import_module(module), name), (), {**entry.defaults, **params}
        prefix, colon, text = self.given.partition(":")
        if colon and prefix in PREFIXES:
            return own(PREFIXES[prefix]), (text,), params
        if colon or self.given.endswith(".py"):
            return find(self.given, self.folder), (), params
        raise unknown_name("detector", self.given, BUILT_IN)

    def make(self, layout: Layout | None = None) -> Detector:
        """A new, untrained detector."""
        target = self.target()
        with blamed_on_detector("to start"):
            return Draft(*target, self.seed).finish()

    def settle(self, settings: Settings, captures: Sequence[Capture]) -> Settings:
        """The settings of a run with this detector. Only a saved one changes them."""
        return settings

    def described_params(self) -> dict[str, Any]:
        """The parameters as JSON can hold them."""
        return {name: _plain(value) for name, value in self.params.items()}

    def fingerprint(self) -> str:
        """Changes when the detector's source, parameters, state or seed do."""
        from firstalarm.detectors.fingerprint import fingerprint

        return fingerprint(self.name, self.seed, *self.target())


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        return str(value) if isinstance(value, float | Path) else _name_of(value)


def _name_of(detector: Any) -> str:
    return detector if isinstance(detector, str) else getattr(detector, "__name__", type(detector).__name__)


def resolve(detector: Any, params: Mapping[str, Any] | None = None, seed: int = 0) -> Blueprint:
    """`detector` is a name as on the command line, a class, a function that makes a model, or a model."""
    if isinstance(detector, os.PathLike):
        detector = os.fspath(detector)
    blueprint = Blueprint(_name_of(detector), detector, dict(params or {}), seed, Path.cwd())
    blueprint.target()
    return blueprint
