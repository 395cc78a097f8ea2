"""Loads a dataset once, and tries three ways of cleaning it, each in a fork of that session.

Usage: hypotheses.py orders.csv
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cellblock import Client, Session

LOAD = """
import pandas as pd
orders = pd.read_csv("orders.csv", parse_dates=["date"])
orders["revenue"] = orders.units * orders.price
"""

# Each one changes `orders` in place, and none sees what the others did.
HYPOTHESES = {
    "the largest order is a mistake": "orders.drop(orders.revenue.idxmax(), inplace=True)",
    "March is incomplete": "orders.query('date.dt.month < 3', inplace=True)",
    "tea should cost double": "orders.loc[orders.item == 'tea', 'revenue'] *= 2",
}

LEADER = "print(orders.groupby('region').revenue.sum().idxmax(), round(orders.revenue.sum()))"


def leader(session: Session) -> str:
    region, total = session.execute(LEADER).check().stdout.split()
    return f"{region} leads, of {total} in all"


def explore(loaded: Session, code: str) -> str:
    with loaded.fork() as fork:
        fork.execute(code).check()
        return leader(fork)


with Client().create_session() as loaded, ThreadPoolExecutor() as pool:
    loaded.files.write("orders.csv", Path(sys.argv[1]).read_bytes())
    loaded.execute(LOAD).check()

    findings = {name: pool.submit(explore, loaded, code) for name, code in HYPOTHESES.items()}
    for name, finding in findings.items():
        print(f"If {name}: {finding.result()}")
    print(f"As loaded: {leader(loaded)}")
