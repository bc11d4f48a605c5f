"""The small network that is exported. It learns the teacher's probabilities, not the labels."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss
from tqdm import tqdm

from churn_service.model.schema import NumberColumn
from churn_training.networks.knots import removal_costs
from churn_training.networks.network import Part, make_head
from churn_training.networks.rows import Floats, Rows

_BATCH = 512
_RATE = 0.01


class Student(nn.Module):
    """Its features are a ramp between each pair of a number's knots, and a flag for each code or blank."""

    def __init__(self, rows: Rows, knots: list[Floats], device: torch.device) -> None:
        super().__init__()
        self._rows, self._knots = rows, knots
        self._numbers = [j for j, column in enumerate(rows.columns) if isinstance(column, NumberColumn)]
        ramps = [(j, a, 1 / (b - a)) for j in self._numbers for a, b in pairwise(knots[j][1:])]
        flags = [
            (j, code) for j, own in enumerate(knots) for code in (own[:1] if j in self._numbers else own)
        ]
        blanks = [own[0] if j in self._numbers else -1 for j, own in enumerate(knots)]
        ramp, flag, self._blanks = (
            torch.tensor(np.array(each, np.float32).reshape(-1, width), device=device)
            for each, width in ((ramps, 3), (flags, 2), (blanks, 1))
        )
        self._ramped, self._edges, self._slopes = ramp[:, 0].long(), ramp[:, 1:2], ramp[:, 2:]
        self._flagged, self._codes = flag[:, 0].long(), flag[:, 1:]
        self._mean = torch.zeros(1, device=device)
        sample = torch.tensor(rows.x[:: len(rows.x) // 4096 + 1], device=device)
        self._mean = self._features(sample).mean(dim=1, keepdim=True)
        self.hidden = (48 if len(knots) < 16 else 64, 32, 16)
        self.first = nn.Linear(len(ramps) + len(flags), self.hidden[0])
        self.head = make_head(self.hidden, "relu")
        self.to(device)

    def _features(self, x: Tensor) -> Tensor:
        """[rows, columns] to centred [features, rows]. A blank number climbs the ramps as the median does."""
        x = x.T.contiguous()
        heights = x.masked_fill(x < self._blanks + 0.5, 0).index_select(0, self._ramped)
        heights.sub_(self._edges).mul_(self._slopes).clamp_(0, 1)
        flags = x.index_select(0, self._flagged).sub_(self._codes).abs_().lt_(0.5)
        return torch.cat([heights, flags]).sub_(self._mean)

    def learn(self, x: Tensor, probabilities: Tensor, steps: int, bar: tqdm, share: float) -> float:
        """Train, and give the loss that remains."""

        def loss(chosen: Tensor) -> Tensor:
            return log_loss(self.head(self.first(self._features(x[chosen]).T))[:, 0], probabilities[chosen])

        optimizer = torch.optim.AdamW(self.parameters(), _RATE, (0.9, 0.99), fused=True)
        order = torch.cat([torch.randperm(len(x)) for _ in range(steps * _BATCH // len(x) + 1)])
        for step, chosen in enumerate(torch.split(order.to(x.device), _BATCH)[:steps]):
            optimizer.param_groups[0]["lr"] = _RATE * min((step + 1) / 50, 1 - step / steps)
            optimizer.zero_grad()
            loss(chosen).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            bar.update(share / steps)
        return loss(torch.arange(min(len(x), 8192))).item()

    def pruned(self, x: Tensor, ramps: int) -> "Student":
        """The same student with `ramps` for each number on average, spent where they matter most on `x`."""
        total = self.first(self._features(x).T)
        logits = self.head(total)
        # Weighted so that a squared change approximates the change in log loss.
        weights = (logits.sigmoid() * (-logits).sigmoid()).sqrt().detach()
        gradients = torch.autograd.grad(logits, total, weights)[0].cpu().numpy()
        parts, knots, columns = self.parts(), list(self._knots), x.T.cpu().numpy()
        values = {j: parts[j].values[1:] for j in self._numbers}
        costs = {j: removal_costs(knots[j][1:], values[j].numpy(), columns[j], gradients) for j in values}
        budget = sum(min(len(own), ramps + 1) for own in costs.values())
        ranked = sorted((cost for own in costs.values() for cost in own), reverse=True)
        rises = []
        for j, own in costs.items():
            kept = own >= ranked[budget - 1]
            knots[j] = knots[j][np.append(True, kept)]
            rises.append(values[j][kept].diff(dim=0).to(x.device))
        student = Student(self._rows, knots, x.device)
        weight = torch.cat([*rises, self.first.weight.T[len(self._ramped) :]]).T
        student.load_state_dict(self.state_dict() | {"first.weight": weight})
        return student

    def parts(self) -> list[Part]:
        """The first layer, column by column."""
        longest = max(map(len, self._knots))
        probes = np.stack([np.resize(knots, longest) for knots in self._knots], axis=1)
        features = self._features(torch.tensor(probes, device=self._mean.device))
        sources, weights = torch.cat([self._ramped, self._flagged]), self.first.weight.T
        return [
            Part(torch.tensor(knots), features[sources == j, : len(knots)].T @ weights[sources == j])
            for j, knots in enumerate(self._knots)
        ]
