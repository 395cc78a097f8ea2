"""Analyses a CSV of orders in a jail: pandas cleans it, DuckDB sums it, matplotlib draws it.

python analysis.py orders.csv OUT_DIR
"""

import sys
from pathlib import Path

from cellblock import Client

CLEAN = """
import pandas as pd

orders = pd.read_csv("orders.csv", parse_dates=["date"]).drop_duplicates("order").dropna()
orders["region"] = orders["region"].str.strip().str.title()
orders
"""

# SQL sees Python's DataFrames, and Python sees SQL's tables.
SUM = """
CREATE TABLE revenue AS
    SELECT region, strftime(date, '%Y-%m') AS month, sum(units * price) AS revenue
    FROM orders GROUP BY ALL ORDER BY ALL;
SELECT region, sum(revenue) AS total FROM revenue GROUP BY region ORDER BY total DESC
"""

PLOT = """
import duckdb

monthly = duckdb.sql("FROM revenue").df()
monthly.pivot(index="month", columns="region", values="revenue").plot.bar(ylabel="Revenue", rot=0);
"""

source, out = map(Path, sys.argv[1:])
out.mkdir(parents=True, exist_ok=True)

with Client().create_session() as session:
    session.files.upload(source, "orders.csv")

    orders = session.execute(CLEAN).check().table
    totals = session.execute(SUM, kernel="sql").check().table
    assert orders and totals
    print(f"{orders.row_count} orders")
    for region, total in totals.rows:
        print(f"{region:<6} {total:8.2f}")

    (plot,) = session.execute(PLOT).check().images()
    (out / "revenue.png").write_bytes(plot)

    for path in session.execute("COPY revenue TO 'revenue.parquet'", kernel="sql").check().files:
        session.files.download(path, out)
    (out / "analysis.ipynb").write_bytes(session.notebook.export())
