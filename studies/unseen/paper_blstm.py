"""The paper's bidirectional LSTM. It reads four packets at once, and judges each by all four."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from firstalarm.replay.events import Bools, Floats

# Pressures reach 3.4e38 and are not scaled. Far below that they saturate every gate, and sums stay finite.
_LARGEST = 1e12
_GROUPS_AT_ONCE = 4096


def _tensor(values: Floats | Bools) -> torch.Tensor:
    return torch.from_numpy(np.clip(values, -_LARGEST, _LARGEST).astype(np.float32))


@dataclass
class Blstm:
    units: int
    batch_size: int
    learning_rate: float
    dropout: float
    epochs: int
    random_state: int

    def _logits(self, groups: torch.Tensor, training: bool) -> torch.Tensor:
        return self._output(torch.dropout(self._lstm(groups)[0], self.dropout, training))[..., 0]

    def fit(self, groups: Floats, labels: Bools) -> Self:
        inputs, targets = _tensor(groups), _tensor(labels)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.random_state)
            self._lstm = torch.nn.LSTM(inputs.shape[-1], self.units, batch_first=True, bidirectional=True)
            self._output = torch.nn.Linear(2 * self.units, 1)
            weights = [*self._lstm.parameters(), *self._output.parameters()]
            adam = torch.optim.Adam(weights, self.learning_rate, eps=1e-7, fused=True)
            # As in the authors' implementation.
            slower = torch.optim.lr_scheduler.ReduceLROnPlateau(
                adam, factor=0.2, patience=2, threshold_mode="abs", min_lr=0.001
            )
            for _ in range(self.epochs):
                total = 0.0
                for batch in torch.randperm(len(inputs)).split(self.batch_size):
                    logits = self._logits(inputs[batch], training=True)
                    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, targets[batch])
                    adam.zero_grad()
                    loss.backward()
                    adam.step()
                    total += loss.item() * len(batch)
                slower.step(total / len(inputs))
        return self

    def decision_function(self, groups: Floats) -> Floats:
        with torch.no_grad():
            parts = [self._logits(part, training=False) for part in _tensor(groups).split(_GROUPS_AT_ONCE)]
        return np.asarray(torch.cat(parts).numpy(), np.float64)
