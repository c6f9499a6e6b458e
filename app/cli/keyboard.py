"""Starting attacks on the live plant from the keyboard."""

import os
import select
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from firstalarm.replay.gas import CATEGORIES

if TYPE_CHECKING:
    from firstalarm.sim.live.rig import Rig

KEYS = {str(number): name for number, name in enumerate([*CATEGORIES, "Stealth"], 1)} | {"c": "16"}
HELP = [
    "Attack: " + "  ".join(f"{key} {name}" for key, name in KEYS.items() if key != "c") + "  c critical",
    "+/- strength  x end attacks  q or Ctrl-C stop and save",
]
WEAKEST, STRONGEST = 1 / 128, 64


class Keys:
    def __init__(self, rig: "Rig", say: Callable[[str], None]) -> None:
        self._rig, self._say, self._strength = rig, say, 1.0

    def press(self, key: str) -> None:
        if key in KEYS:
            attack = self._rig.attack(KEYS[key], self._strength)
            self._say(f"Started attack {attack.name} ({attack.category}): {attack.description}.")
        elif key in ("+", "=", "-"):
            self._strength = min(max(self._strength * (0.5 if key == "-" else 2), WEAKEST), STRONGEST)
        elif key == "x":
            self._rig.calm()
            self._say("Ended the attacks.")
        elif key == "q":
            self._rig.stop()

    def footer(self) -> list[str]:
        pipe, (low, high) = self._rig.plant.pipe, self._rig.plant.scenario.safe_range
        state = "safe" if low <= pipe.pressure <= high else "UNSAFE"
        attacks = ", ".join(self._rig.plant.attacker.names()) or "none"
        return [
            f"True pressure {pipe.pressure:.1f} psi ({state})  "
            f"attacks: {attacks}  strength {self._strength:g}",
            *HELP,
        ]


def _keyboard() -> int | None:
    """Standard input, unless reading it would fail or suspend this process."""
    try:
        descriptor = sys.stdin.fileno()
    except (AttributeError, OSError, ValueError):
        return None
    # Only the controlling terminal has a foreground.
    with suppress(OSError):
        if os.name != "posix" or os.tcgetpgrp(descriptor) != os.getpgrp():
            return None
    return descriptor


@contextmanager
def key_presses(press: Callable[[str], None]) -> Iterator[None]:
    """Calls `press` on another thread for each key, or each character of a pipe."""
    if (keyboard := _keyboard()) is None:
        yield
        return
    leaving = threading.Event()

    def listen(keyboard: int) -> None:
        while not leaving.is_set():
            if select.select([keyboard], [], [], 0.1)[0]:
                if not (typed := os.read(keyboard, 64)):
                    return
                # An arrow or function key sends an escape and then digits, which mean no attack.
                for key in typed.decode("ascii", "ignore").partition("\x1b")[0].lower():
                    press(key)

    with ExitStack() as stack:
        if os.isatty(keyboard):
            import termios
            import tty

            stack.callback(termios.tcsetattr, keyboard, termios.TCSAFLUSH, termios.tcgetattr(keyboard))
            tty.setcbreak(keyboard)
        thread = threading.Thread(target=listen, args=[keyboard], daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(leaving.set)
        yield
