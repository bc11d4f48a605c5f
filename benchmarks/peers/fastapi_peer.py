"""What a careful team writes by hand: FastAPI, pydantic, ONNX Runtime, two Prometheus metrics."""

from typing import Literal

import common
from fastapi import FastAPI
from prometheus_client import Counter, Histogram
from pydantic import BaseModel

run = common.load()
app = FastAPI()
COUNT = Counter("n", "n")
TIME = Histogram("t", "t")


class Customer(BaseModel):
    CreditScore: float
    Geography: Literal["France", "Germany", "Spain"]
    Gender: Literal["Male", "Female"]
    Age: float
    Tenure: float
    Balance: float
    NumOfProducts: float
    HasCrCard: float
    IsActiveMember: float
    EstimatedSalary: float


class Batch(BaseModel):
    customers: list[Customer]


class Answer(BaseModel):
    probability: float
    churn: bool


class Answers(BaseModel):
    predictions: list[Answer]


@app.post("/one", response_model=Answer)
async def one(c: Customer):
    with TIME.time():
        COUNT.inc()
        return common.answers(run(common.encode([c.__dict__])))[0]


@app.post("/many", response_model=Answers)
async def many(b: Batch):
    with TIME.time():
        COUNT.inc()
        return {"predictions": common.answers(run(common.encode([c.__dict__ for c in b.customers])))}
