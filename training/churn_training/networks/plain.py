"""Classic networks: standardised numbers and one-hot categories, trained directly on the labels."""

import copy
import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss
from torch.nn.functional import embedding_bag
from tqdm import tqdm

from churn_service.model.schema import CategoryColumn, NumberColumn
from churn_training.networks.network import Network, Part, make_head
from churn_training.networks.recipe import Curve, Fitted, Recipe
from churn_training.networks.rows import Rows, is_blank

_EPOCHS = 100
_TEXTBOOK_HIDDEN = (6, 6)


class Plain(nn.Module):
    """Looking a category up in `table` equals multiplying its one-hot vector, without building it."""

    def __init__(self, rows: Rows, hidden: tuple[int, ...], activation: str) -> None:
        super().__init__()
        numbers = sum(isinstance(c, NumberColumn) for c in rows.columns)
        codes = sum(c.blank_code + 1 for c in rows.columns if isinstance(c, CategoryColumn))
        width = hidden[0] if hidden else 1
        first = nn.init.xavier_uniform_(torch.empty(numbers + codes, width))
        self.weight, self.table = (
            nn.Parameter(piece.clone()) for piece in torch.split(first, [numbers, codes])
        )
        self.bias = nn.Parameter(torch.zeros(width))
        self.head = make_head(hidden, activation)
        for layer in self.head:
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        total = torch.addmm(self.bias, numbers, self.weight)
        if codes.shape[1]:
            total = total + embedding_bag(codes, self.table, mode="sum")
        logits: Tensor = self.head(total)
        return logits.view(-1)

    def finish(self, rows: Rows) -> Network:
        """A blank number counts as the mean, and so does a code that no training row had."""
        weights, table, parts = iter(self.weight.detach().cpu()), self.table.detach().cpu(), []
        for column, values in zip(rows.columns, rows.x.T, strict=True):
            if isinstance(column, NumberColumn):
                low, high = ((edge - column.center) / column.scale for edge in (column.low, column.high))
                real = torch.tensor(np.unique(np.array([low, np.clip(0, low, high), high], np.float32)))
                knots = torch.cat([torch.tensor([column.blank_code]), real])
                parts.append(Part(knots, torch.cat([torch.zeros(1), real]).outer(next(weights))))
            else:
                counts = torch.tensor(
                    np.bincount(values.astype(int), minlength=column.blank_code + 1)
                ).float()
                own, table = table[: len(counts)], table[len(counts) :]
                filled = torch.where(counts[:, None] > 0, own, counts / counts.sum() @ own)
                parts.append(Part(torch.arange(len(counts)), filled))
        return Network(parts, self.bias, self.head)


def fit_plain(rows: Rows, recipe: Recipe, device: str, bar: tqdm) -> Fitted:
    hidden = _TEXTBOOK_HIDDEN if recipe.hidden is None else recipe.hidden
    activation = recipe.activation or "relu"
    data = [tensor.to(device) for tensor in _tensors(rows)]
    if not hidden:
        model = Plain(rows, hidden, activation).to(device)
        curve = _solve(model, data)
        return Fitted(
            model.float().finish(rows), curve, "Logistic regression: a network with no hidden layer."
        )
    textbook = recipe.preset == "textbook"
    held = torch.tensor((rows.folds == 0) & (recipe.restarts > 1 or not textbook), device=device)
    train, valid = [tensor[~held] for tensor in data], [tensor[held] for tensor in data]
    bar.reset(recipe.restarts * _EPOCHS)
    starts = (Plain(rows, hidden, activation).to(device) for _ in range(recipe.restarts))
    _, model, curve = min((_descend(m, train, valid, textbook, bar) for m in starts), key=lambda run: run[0])
    name = "The textbook recipe" if textbook else "A plain network"
    chosen = f", the best of {recipe.restarts} starts" if recipe.restarts > 1 else ""
    layers = f"hidden layer{'s' * (len(hidden) > 1)} of {', '.join(map(str, hidden))} {activation} units"
    return Fitted(model.finish(rows), curve, f"{name}: {layers}{chosen}.")


def _tensors(rows: Rows) -> list[Tensor]:
    """Numbers with blanks at the mean, categories as rows of the table, and labels."""
    x, first_code = rows.x.copy(), 0
    for column, values in zip(rows.columns, x.T, strict=True):
        if isinstance(column, NumberColumn):
            values[is_blank(values, column)] = 0
        else:
            values += first_code
            first_code += column.blank_code + 1
    number = np.array([isinstance(column, NumberColumn) for column in rows.columns])
    return [torch.tensor(x[:, number]), torch.tensor(x[:, ~number]).long(), torch.tensor(rows.y)]


def _descend(
    model: Plain, train: list[Tensor], valid: list[Tensor], textbook: bool, bar: tqdm
) -> tuple[float, Plain, Curve]:
    """The textbook keeps its last epoch. Others size their steps to the table, and keep their best."""
    count = len(train[0])
    batch, rate = (32, 0.001) if textbook else (max(16, count // 64), 0.01)
    optimizer = torch.optim.Adam(model.parameters(), rate, fused=True)
    curve: Curve = []
    kept = math.inf, model
    for epoch in range(1, _EPOCHS + 1):
        order = torch.randperm(count)
        for numbers, codes, y in zip(*(torch.split(tensor[order], batch) for tensor in train), strict=True):
            optimizer.zero_grad()
            log_loss(model(numbers, codes), y).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
        loss = _loss(model, valid) if len(valid[0]) else None
        curve.append((epoch, _loss(model, train), loss))
        if textbook:
            kept = loss or 0, model
        else:
            optimizer.param_groups[0]["lr"] = rate * (1 - epoch / _EPOCHS)
            if loss is not None and loss < kept[0]:
                kept = loss, copy.deepcopy(model)
        bar.update()
    return *kept, curve


@torch.no_grad()
def _loss(model: Plain, data: list[Tensor]) -> float:
    blocks = zip(torch.split(data[0], 8192), torch.split(data[1], 8192), strict=True)
    return log_loss(torch.cat([model(*block) for block in blocks]), data[2]).item()


def _solve(model: Plain, data: list[Tensor]) -> Curve:
    """Logistic regression with scikit-learn's default penalty (C=1). Its one optimum needs one start."""
    numbers, codes, y = data[0].double(), data[1], data[2].double()
    optimizer = torch.optim.LBFGS(
        model.double().parameters(), max_iter=500, tolerance_grad=1e-6, line_search_fn="strong_wolfe"
    )
    curve: Curve = []

    def objective() -> Tensor:
        optimizer.zero_grad()
        loss = log_loss(model(numbers, codes), y)
        curve.append((len(curve) + 1, loss.item(), None))
        loss = loss + (model.weight.square().sum() + model.table.square().sum()) / (2 * len(y))
        loss.backward()  # type: ignore[no-untyped-call]
        return loss

    optimizer.step(objective)  # type: ignore[no-untyped-call]
    return curve
