"""From a detector's name, class or instance to a blueprint that makes fresh copies of it."""

import copy
import hashlib
import importlib
import inspect
import runpy
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firstalarm.detectors.adapt import adapt
from firstalarm.replay.contract import Detector
from firstalarm.replay.errors import unknown_name
from firstalarm.replay.events import Layout
from firstalarm.replay.learning import blamed_on_detector

BUILT_IN = {
    "profile": "profile:Profile",
    "random": "controls:Random",
    "never": "controls:Never",
}
# `prefix:TEXT` makes the class with TEXT as its first argument.
PREFIXES = {"column": "controls:Column", "exec": "external:Program"}


def _own(path: str) -> Any:
    module, name = path.split(":")
    return getattr(importlib.import_module(f"firstalarm.detectors.{module}"), name)


@dataclass(frozen=True)
class Blueprint:
    """It can be sent to another process."""

    name: str
    given: Any
    params: Mapping[str, Any]
    seed: int

    def _target(self) -> tuple[Any, tuple[str, ...]]:
        if not isinstance(self.given, str):
            return self.given, ()
        if self.given in BUILT_IN:
            return _own(BUILT_IN[self.given]), ()
        prefix, _, text = self.given.partition(":")
        if prefix in PREFIXES:
            return _own(PREFIXES[prefix]), (text,)
        place, _, name = self.given.rpartition(":")
        if not place:
            raise unknown_name("detector", self.given, BUILT_IN)
        return (runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place)))[
            name
        ], ()

    def make(self, layout: Layout) -> Detector:
        """A new, untrained detector."""
        target, arguments = self._target()
        with blamed_on_detector("to start"):
            if not (inspect.isclass(target) or inspect.isfunction(target)):
                return adapt(copy.deepcopy(target))
            seeded = {"seed": self.seed} if "seed" in inspect.signature(target).parameters else {}
            return adapt(target(*arguments, **(seeded | dict(self.params))))

    def described_params(self) -> dict[str, Any]:
        """The parameters as JSON can hold them."""
        return dict(self.params)

    def fingerprint(self) -> str:
        """Changes when the detector's source, parameters or seed do."""
        target, _ = self._target()
        source = Path(inspect.getfile(target if inspect.isclass(target) else type(target))).read_bytes()
        return hashlib.sha256(source + repr((self.name, self.params, self.seed)).encode()).hexdigest()


def resolve(detector: Any, params: Mapping[str, Any] | None = None, seed: int = 0) -> Blueprint:
    name = detector if isinstance(detector, str) else getattr(detector, "__name__", type(detector).__name__)
    return Blueprint(name, detector, dict(params or {}), seed)
