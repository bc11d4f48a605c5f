"""The neural teachers: one network for each fold, all trained at once by batched matrix products."""

import copy
import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss
from torch.nn.functional import silu
from tqdm import tqdm

from churn_service.model.schema import CategoryColumn, NumberColumn
from churn_training.networks.recipe import Curve
from churn_training.networks.rows import Floats, Rows, is_blank

_HIDDEN = (64, 64, 64)
_COSINES = 8
_EMBEDDING = 4
_DROPOUT = 0.2
_GATE_PENALTY = 0.003
_RATE = 0.015
_CHECKS = 40


class Members(nn.Module):
    """Each column becomes a short vector, scaled by a gate that a penalty closes on useless columns.

    A number's vector is the number itself, softly clipped, and mixtures of cosines of learned frequency.
    """

    def __init__(self, rows: Rows) -> None:
        super().__init__()
        self.count = count = rows.fold_count
        self._numbers = [j for j, c in enumerate(rows.columns) if isinstance(c, NumberColumn)]
        self._categories = [j for j, c in enumerate(rows.columns) if isinstance(c, CategoryColumn)]
        self._blank_codes = np.array([rows.columns[j].blank_code for j in self._numbers], np.float32)
        self._gappy = [j for j in self._numbers if is_blank(rows.x[:, j], rows.columns[j]).any()]
        self._gappy_codes = np.array([rows.columns[j].blank_code for j in self._gappy], np.float32)
        sizes = [int(rows.columns[j].blank_code) + 1 for j in self._categories] + [2] * len(self._gappy)
        self._starts = np.cumsum([0, *sizes])[:-1]
        numbers, vectors = len(self._numbers), len(self._numbers) + len(sizes)
        self.frequency = nn.Parameter(2 * torch.randn(count, numbers, _COSINES, 1))
        self.phase = nn.Parameter(math.tau * torch.rand(count, numbers, _COSINES, 1))
        self.mixture = nn.Parameter(0.18 * torch.randn(count, numbers, _EMBEDDING - 1, _COSINES))
        self.table = nn.Parameter(0.3 * torch.randn(count, _EMBEDDING, sum(sizes)))
        self.gate = nn.Parameter(torch.ones(count, 1, vectors))
        shapes = list(pairwise([vectors * _EMBEDDING, *_HIDDEN, 1]))
        self.weights = nn.ParameterList((2 * torch.rand(count, b, a) - 1) / a**0.5 for a, b in shapes)
        self.biases = nn.ParameterList(torch.zeros(count, b, 1) for _, b in shapes)
        nn.init.constant_(self.biases[-1], math.log((rows.y.sum() + 1) / ((1 - rows.y).sum() + 1)))

    def prepare(self, x: Floats) -> Tensor:
        """Softly clipped numbers, then positions in `table`. A blank is a zero and a category of its own."""
        z = x[:, self._numbers]
        z = np.where(z < self._blank_codes + 0.5, 0, z / np.sqrt(1 + (z / 4) ** 2))
        codes = (
            np.hstack([x[:, self._categories], x[:, self._gappy] < self._gappy_codes + 0.5]) + self._starts
        )
        return torch.tensor(np.hstack([z, codes], dtype=np.float32), device=self.gate.device)

    def forward(self, inputs: Tensor) -> Tensor:
        """Prepared rows [members, batch, inputs] to log-odds [members, batch]."""
        z, codes = torch.split(inputs.mT.contiguous(), [len(self._numbers), len(self._starts)], dim=1)
        z = z[:, :, None]
        waves = self.mixture @ torch.cos(torch.addcmul(self.phase, z, self.frequency))
        found = self.table.gather(2, codes.long().flatten(1)[:, None].expand(-1, _EMBEDDING, -1))
        found = torch.unflatten(found, 2, codes.shape[1:]).transpose(1, 2)
        h = torch.cat([torch.cat([z, waves], dim=2), found], dim=1).flatten(1, 2)
        first, *later = self.weights
        h = torch.baddbmm(self.biases[0], first * self.gate.repeat_interleave(_EMBEDDING, 2), h)
        for weight, bias in zip(later, list(self.biases)[1:], strict=True):
            h = silu(h)
            if self.training:  # The members share a mask, since drawing it is a large part of a step.
                h = h * ((torch.rand_like(h[0]) > _DROPOUT) / (1 - _DROPOUT))
            h = torch.baddbmm(bias, weight, h)
        return h[:, 0]


class Ensemble:
    """Each member leaves out one fold, which tells when to stop without losing any rows."""

    def __init__(self, rows: Rows, device: str, bar: tqdm, share: float) -> None:
        model = Members(rows).to(device)
        self._members = average = copy.deepcopy(model).eval().requires_grad_(False)
        inputs, y = model.prepare(rows.x), torch.tensor(rows.y, device=device)
        batch = max(128, min(len(y) // 40, 512, 20_000 // len(rows.columns)))
        steps = int(np.clip(len(y) // (3 * _CHECKS), 10, 90))  # Between checks.
        train = _pack([rows.folds != k for k in range(model.count)])
        valid = _pack([rows.folds == k for k in range(model.count)])[:, :4096]
        optimizer = torch.optim.AdamW(model.parameters(), _RATE, (0.9, 0.99), weight_decay=0.03, fused=True)
        learned, averaged = list(model.parameters()), list(average.parameters())
        self.curve: Curve = []
        best = math.inf, 0, average.state_dict()
        for check in range(_CHECKS):
            laps = math.ceil(steps * batch / train.shape[1])
            order = torch.cat([torch.randperm(train.shape[1]) for _ in range(laps)])[: steps * batch]
            for step, chosen in enumerate(torch.split(train[:, order], batch, dim=1), check * steps + 1):
                optimizer.zero_grad()
                loss = log_loss(model(inputs[chosen]), y[chosen]) * model.count
                (loss + _GATE_PENALTY * model.gate.abs().sum()).backward()  # type: ignore[no-untyped-call]
                optimizer.step()
                with torch.no_grad():
                    torch._foreach_lerp_(averaged, learned, max(0.02, 1 / step))  # type: ignore[arg-type]
            seen = train[:, :512]
            losses = [log_loss(self._logits(inputs[part]), y[part]).item() for part in (seen, valid)]
            self.curve.append((round(step * batch / train.shape[1], 2), losses[0], losses[1]))
            bar.update(share / _CHECKS)
            if losses[1] < best[0]:
                best = losses[1], check, copy.deepcopy(average.state_dict())
            elif check - best[1] >= _CHECKS // 3:
                break
        bar.update(share * (1 - len(self.curve) / _CHECKS))
        average.load_state_dict(best[2])
        valid = _pack([rows.folds == k for k in range(model.count)])
        self.out_of_fold = np.empty(len(y), np.float32)
        self.out_of_fold[valid.numpy()] = self._logits(inputs[valid]).sigmoid().cpu().numpy()

    def predict(self, x: Floats) -> Floats:
        inputs = self._members.prepare(x).expand(self._members.count, -1, -1)
        return self._logits(inputs).sigmoid().mean(dim=0).cpu().numpy()

    def _logits(self, inputs: Tensor) -> Tensor:
        return torch.cat([self._members(block) for block in torch.split(inputs, 256, dim=1)], dim=1)


def _pack(masks: list[np.ndarray]) -> Tensor:
    """Each mask's row numbers, shuffled, and repeated to one length: [masks, rows]."""
    found = [torch.tensor(np.flatnonzero(mask)) for mask in masks]
    order = torch.randperm(max(map(len, found)))
    return torch.stack([numbers[order % len(numbers)] for numbers in found])
