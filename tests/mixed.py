"""Generated subscribers with a number, a flag, categories, a date and blanks."""

import math
import random
from datetime import date, timedelta

AS_OF = "2026-06-30"
CUSTOMER = {
    "seats": 20,
    "spend": 250.5,
    "region": "EU",
    "paperless": "Yes",
    "trial": 1,
    "signed_up": "2025-06-30",
}


def table(rows, seed=0):
    """`seats` runs from 0 to 100. Only `spend` has blanks."""
    draw = random.Random(seed)
    customers = []
    for number in range(rows):
        seats, days = draw.randint(0, 100), draw.randint(0, 1000)
        region, trial = draw.choice(["EU", "NA", "None", "South Asia"]), draw.randint(0, 1)
        risk = 1 - seats / 40 - days / 400 + trial + (region == "NA")
        customers.append(
            {
                "customer_id": f"{number:06d}",
                "seats": seats,
                "spend": None if draw.random() < 0.1 else round(draw.uniform(10, 500), 2),
                "region": region,
                "paperless": draw.choice(["Yes", "No"]),
                "trial": trial,
                "signed_up": (date.fromisoformat(AS_OF) - timedelta(days)).isoformat(),
                "churn": int(draw.random() < 1 / (1 + math.exp(-risk))),
            }
        )
    return customers
