"""The settings of the study."""

from dataclasses import dataclass
from typing import get_args

from firstalarm.replay.budget import Budget
from firstalarm.replay.errors import InputError, unknown_name
from firstalarm.replay.options import option
from firstalarm.replay.settings import Settings
from firstalarm.sim.evasion import DEFAULT_QUERIES, Reach, check_queries

MODELS = ("random-forest", "xgboost", "lightgbm", "ebm")
# Fully grown trees give too many benign flows the top score of 1, which no threshold can then be below.
MODEL_PARAMS = {"random-forest": {"min_samples_leaf": 3, "class_weight": "balanced"}}
TRAININGS = ("regular", "adversarial")
# An FPR of this many percent or more is marked.
FPR_LIMIT = 0.4
# Below the limit, since a threshold gives only about the rate aimed at.
DEFAULT_BUDGET = "0.25%"
MAX_ROUNDS = 100


@dataclass(frozen=True)
class Design:
    """Each field is the `firstalarm study adversarial` option of the same name."""

    queries: int = option(DEFAULT_QUERIES, "The attacker's queries for each flow.", "N")
    reach: Reach = option("own", "The packets that the attacker moves: it delays its own, or moves any.")
    rounds: int = option(4, "Times that adversarial training attacks the model and fits it again.", "N")
    budget: str | None = option(
        None, f"The FPR that sets each threshold, on training flows. Default: {DEFAULT_BUDGET}.", "RATE"
    )
    threshold: float | None = option(None, "Flag scores above this, in place of a budget.", "SCORE")
    seed: int = option(0, "Fixes the split, the models and the attack.", "N")

    def __post_init__(self) -> None:
        check_queries(self.queries)
        if self.reach not in get_args(Reach):
            raise unknown_name("--reach", self.reach, get_args(Reach))
        if not 1 <= self.rounds <= MAX_ROUNDS:
            raise InputError(f"--rounds: {self.rounds} is not between 1 and {MAX_ROUNDS}.")
        # A replay's rules for these three hold here too.
        Settings(budget=self.budget, threshold=self.threshold, seed=self.seed)
        if self.allowed.per_hour is not None:
            raise InputError("--budget: the flows are shuffled, so give a false-positive rate such as 0.2%.")

    @property
    def allowed(self) -> Budget:
        return Budget.parse(self.budget or DEFAULT_BUDGET)
