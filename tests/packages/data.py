"""Tables, file formats and figures."""


def use_pandas():
    import pandas as pd

    days = pd.date_range("2024-03-30", periods=4, tz="Europe/Paris")
    frame = pd.DataFrame({"key": list("abab"), "value": range(4), "day": days})
    frame.to_parquet("frame.parquet")
    frame[["key", "value"]].to_excel("frame.xlsx")
    return [
        pd.read_parquet("frame.parquet").to_csv(),
        pd.read_excel("frame.xlsx").groupby("key")["value"].sum().tolist(),
    ]


def use_polars():
    import polars as pl

    frame = pl.DataFrame({"value": range(200_000)}).with_columns(key=pl.col("value") % 3)
    frame.write_parquet("frame.parquet")
    query = pl.scan_parquet("frame.parquet").group_by("key").agg(pl.sum("value")).sort("key")
    return [query.collect().rows(), query.collect(engine="streaming").rows()]


def use_pyarrow():
    import pyarrow as pa
    from pyarrow import csv, dataset

    table = pa.table({"key": ["a", "b"] * 50_000, "value": range(100_000)})
    csv.write_csv(table, "table.csv")
    dataset.write_dataset(
        csv.read_csv("table.csv"),
        "parts",
        format="parquet",
        existing_data_behavior="delete_matching",
    )
    sums = dataset.dataset("parts").to_table().group_by("key").aggregate([("value", "sum")])
    return sums.sort_by("key").to_pylist()


def use_duckdb():
    import duckdb

    with duckdb.connect("numbers.duckdb") as stored:
        stored.sql("create or replace table t as select range as n from range(500000)")
        stored.sql("copy t to 'numbers.parquet'")
    return duckdb.sql(
        "select n % 3, sum(n) from 'numbers.parquet' group by 1 order by 1"
    ).fetchall()


def use_sqlalchemy():
    import sqlalchemy

    engine = sqlalchemy.create_engine("sqlite:///numbers.sqlite")
    with engine.begin() as connection:
        mode = connection.exec_driver_sql("pragma journal_mode = wal").scalar()
        connection.exec_driver_sql("create table if not exists t (n primary key)")
        connection.exec_driver_sql("insert or replace into t values (20), (22)")
        total = connection.exec_driver_sql("select sum(n) from t").scalar()
    engine.dispose()
    return [mode, total]


def use_h5py():
    import h5py
    import numpy as np

    with h5py.File("numbers.h5", "w") as file:
        file.create_dataset("numbers", data=np.arange(1000), compression="gzip")
    with h5py.File("numbers.h5") as file:
        return int(file["numbers"][::7].sum())


def use_xarray():
    import numpy as np
    import xarray

    xarray.DataArray(np.arange(12.0).reshape(3, 4), dims=("x", "y")).to_netcdf("grid.nc")
    return xarray.load_dataarray("grid.nc").mean("x").values.tolist()


def use_matplotlib():
    import hashlib

    import matplotlib.pyplot as plt
    import seaborn

    figure, axes = plt.subplots()
    seaborn.barplot(x=["a", "b"], y=[1, 2], ax=axes).set_title(r"Größe $\alpha^2$")
    figure.savefig("bars.png")
    figure.savefig("bars.pdf")
    plt.close(figure)
    return [plt.get_backend(), hashlib.sha256(plt.imread("bars.png").tobytes()).hexdigest()]


def use_plotly():
    import plotly.express as px

    figure = px.bar(x=["a", "b"], y=[1, 2], title="Bars")
    figure.write_html("bars.html")
    return [figure.layout.title.text, figure.data[0].to_json()]


def use_altair():
    import altair
    import pandas as pd

    return altair.Chart(pd.DataFrame({"x": [1, 2]})).mark_point().encode(x="x").to_dict()


def use_pillow():
    import hashlib

    from PIL import Image, ImageDraw, ImageFilter

    picture = Image.new("RGB", (200, 60), "white")
    ImageDraw.Draw(picture).text((5, 5), "cellblock", "black")
    picture.filter(ImageFilter.BLUR).save("text.jpg")
    return hashlib.sha256(Image.open("text.jpg").tobytes()).hexdigest()


def use_widgets():
    import ipywidgets
    from tqdm.auto import tqdm

    slider, seen = ipywidgets.IntSlider(), []
    slider.observe(lambda change: seen.append(change.new), "value")
    for number in tqdm(range(1, 4)):
        slider.value = number
    return seen
