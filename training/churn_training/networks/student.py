"""The small network that is exported. It learns the teacher's probabilities, not the labels."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss
from tqdm import tqdm

from churn_service.model.schema import CategoryColumn, Column
from churn_training.networks.network import Part, make_head
from churn_training.networks.rows import Floats, Rows, is_blank

_RAMPS = 12
_BATCH = 512
_RATE = 0.01


class Student(nn.Module):
    """Its features are a ramp between each pair of a number's knots, and a flag for each code or blank."""

    def __init__(self, rows: Rows, device: str) -> None:
        super().__init__()
        self._knots = [_knots(values, column) for values, column in zip(rows.x.T, rows.columns, strict=True)]
        ramps, flags, blanks = [], [], []
        for j, (column, knots) in enumerate(zip(rows.columns, self._knots, strict=True)):
            category = isinstance(column, CategoryColumn)
            flags += [(j, code) for code in (knots if category else knots[:1])]
            ramps += (
                [] if category else [(j, a, 1 / (b - a)) for a, b in zip(knots[1:], knots[2:], strict=False)]
            )
            blanks.append(-1 if category else knots[0])
        ramp, flag = (
            torch.tensor(np.reshape(each, (-1, width, 1)), dtype=torch.float32, device=device)
            for each, width in ((ramps, 3), (flags, 2))
        )
        self._ramped, self._edges, self._slopes = ramp[:, 0, 0].long(), ramp[:, 1], ramp[:, 2]
        self._flagged, self._codes = flag[:, 0, 0].long(), flag[:, 1]
        self._blanks = torch.tensor(blanks, dtype=torch.float32, device=device)[:, None]
        self._mean = torch.zeros(1, device=device)
        sample = torch.tensor(rows.x[:: len(rows.x) // 4096 + 1], device=device)
        self._mean = self._features(sample).mean(dim=1, keepdim=True)
        self.hidden = (48 if len(rows.columns) < 16 else 64, 32, 16)
        self.first = nn.Linear(len(ramps) + len(flags), self.hidden[0])
        self.head = make_head(self.hidden, "relu")
        self.to(device)

    def _features(self, x: Tensor) -> Tensor:
        """[rows, columns] to centred [features, rows]. A blank number climbs the ramps as the median does."""
        x = torch.maximum(x.T.contiguous(), self._blanks)
        heights = x.masked_fill(x < self._blanks + 0.5, 0).index_select(0, self._ramped)
        heights.sub_(self._edges).mul_(self._slopes).clamp_(0, 1)
        flags = x.index_select(0, self._flagged).sub_(self._codes).abs_().lt_(0.5)
        return torch.cat([heights, flags]).sub_(self._mean)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.first(self._features(x).T))
        return logits[:, 0]

    def learn(self, x: Tensor, probabilities: Tensor, steps: int, bar: tqdm, share: float) -> float:
        """Train, and give the loss that remains."""
        optimizer = torch.optim.AdamW(self.parameters(), _RATE, (0.9, 0.99), fused=True)
        order = torch.cat([torch.randperm(len(x)) for _ in range(steps * _BATCH // len(x) + 1)])
        for step, chosen in enumerate(order.to(x.device).split(_BATCH)[:steps]):
            optimizer.param_groups[0]["lr"] = _RATE * min((step + 1) / 50, 1 - step / steps)
            optimizer.zero_grad()
            log_loss(self(x[chosen]), probabilities[chosen]).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            bar.update(share / steps)
        with torch.no_grad():
            return log_loss(self(x[:8192]), probabilities[:8192]).item()

    def parts(self) -> list[Part]:
        """The first layer, column by column."""
        longest = max(map(len, self._knots))
        probes = np.stack([np.resize(knots, longest) for knots in self._knots], axis=1)
        features = self._features(torch.tensor(probes, device=self._mean.device))
        sources = torch.cat([self._ramped, self._flagged])
        return [
            Part(
                torch.tensor(knots),
                features[sources == j, : len(knots)].T @ self.first.weight.T[sources == j],
            )
            for j, knots in enumerate(self._knots)
        ]


def _knots(values: Floats, column: Column) -> Floats:
    """A category's codes; or a number's blank code, and values spaced mostly by rank and partly by size."""
    if isinstance(column, CategoryColumn):
        return np.arange(column.blank_code + 1, dtype=np.float32)
    lowest = np.float32((column.low - column.center) / column.scale)
    real, counts = np.unique(np.append(values[~is_blank(values, column)], lowest), return_counts=True)
    if len(real) > _RAMPS + 1:
        counts = np.minimum(counts, len(values) / _RAMPS)
        rank, size = counts.cumsum() - counts / 2, real / np.sqrt(1 + (real / 3) ** 2)
        place = 0.7 * (rank - rank[0]) / np.ptp(rank) + 0.3 * (size - size[0]) / np.ptp(size)
        real = np.unique(real[np.searchsorted(place[:-1], np.linspace(0, 1, _RAMPS + 1))])
    return np.array([column.blank_code, *real], np.float32)
