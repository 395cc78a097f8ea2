"""Arrays, models and their native threads."""


def use_numpy():
    import numpy as np

    matrix = np.random.default_rng(1).random((400, 400))
    np.save("matrix.npy", matrix)
    mapped = np.load("matrix.npy", mmap_mode="r")
    return [round((mapped @ matrix).sum(), 2), round(np.linalg.svd(matrix)[1][0], 6)]


def use_scipy():
    import numpy as np
    from scipy import fft, integrate, optimize, sparse, spatial
    from scipy.sparse.linalg import spsolve

    points = np.random.default_rng(1).random((256, 256))
    band = sparse.diags([-1.0, 3.0, -1.0], [-1, 0, 1], (50, 50), format="csc")
    return [
        round(abs(fft.fft2(points, workers=2)).sum(), 2),
        spatial.KDTree(points[:, :3]).query(points[:4, 3:6], workers=2)[1].tolist(),
        optimize.minimize(optimize.rosen, [0, 0]).x.round(3).tolist(),
        round(integrate.quad(np.sin, 0, np.pi)[0], 6),
        round(spsolve(band, np.ones(50)).sum(), 6),
    ]


def use_pytorch():
    import torch

    torch.manual_seed(1)
    rows = torch.randn(256, 64)
    dataset = torch.utils.data.TensorDataset(rows, rows.sum(1, keepdim=True))
    model = torch.nn.Linear(64, 1)
    for batch, target in torch.utils.data.DataLoader(dataset, batch_size=64, num_workers=1):
        torch.nn.functional.mse_loss(model(batch), target).backward()
    torch.save(model.state_dict(), "model.pt")
    return [
        round(model.weight.grad.norm().item(), 1),
        torch.load("model.pt")["weight"].shape[1],
        torch.ones(1500, 1500).mul(2).sum().item(),
    ]


def use_torch_distributed():
    import socket

    import torch
    from torch import distributed

    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    distributed.init_process_group("gloo", init_method=address, rank=0, world_size=1)
    numbers = torch.arange(4)
    distributed.all_reduce(numbers)
    distributed.destroy_process_group()
    return numbers.tolist()


def use_scikit_learn():
    from sklearn import cluster, datasets, ensemble, model_selection

    rows, labels = datasets.load_iris(return_X_y=True)
    forest = ensemble.RandomForestClassifier(10, random_state=1)
    boosted = ensemble.HistGradientBoostingClassifier(max_iter=3, random_state=1)
    return [
        model_selection.cross_val_score(forest, rows, labels, cv=3, n_jobs=2).round(4).tolist(),
        round(cluster.KMeans(3, n_init=1, random_state=1).fit(rows).inertia_, 3),
        round(boosted.fit(rows, labels).score(rows, labels), 4),
    ]


def use_xgboost():
    import numpy as np
    import xgboost

    rows = np.random.default_rng(1).random((500, 5))
    model = xgboost.train({"max_depth": 3}, xgboost.DMatrix(rows, rows.sum(1)), 5)
    return [round(float(each), 3) for each in model.predict(xgboost.DMatrix(rows[:3]))]


def use_lightgbm():
    import lightgbm
    import numpy as np

    rows = np.random.default_rng(1).random((500, 5))
    settings = {"verbose": -1, "deterministic": True, "force_row_wise": True}
    model = lightgbm.train(settings, lightgbm.Dataset(rows, rows.sum(1)), 3)
    return model.predict(rows[:3]).round(4).tolist()


def use_numba():
    import numba

    @numba.njit(parallel=True)
    def squares(count):
        total = 0
        for number in numba.prange(count):
            total += number * number
        return total

    return squares(100_000)


def use_numexpr():
    import numexpr
    import numpy as np

    return int(numexpr.evaluate("a * 2 + 1", {"a": np.arange(1_000_000)}).sum())


def use_statsmodels():
    import numpy as np
    import pandas as pd
    from statsmodels.formula.api import ols

    frame = pd.DataFrame(np.random.default_rng(1).random((50, 2)), columns=["x", "y"])
    return ols("y ~ x", frame).fit().params.round(6).tolist()


def use_sympy():
    import sympy

    x = sympy.Symbol("x")
    return [str(sympy.integrate(x * sympy.sin(x), x)), sympy.lambdify(x, x**2, "math")(3)]


def use_networkx():
    import networkx

    graph = networkx.karate_club_graph()
    return [networkx.shortest_path(graph, 0, 33), round(networkx.pagerank(graph)[0], 6)]


def use_opencv():
    import cv2
    import numpy as np

    picture = np.random.default_rng(1).integers(0, 256, (800, 800, 3), dtype=np.uint8)
    cv2.imwrite("blurred.png", cv2.GaussianBlur(cv2.resize(picture, (1200, 1200)), (9, 9), 2))
    return int(cv2.Canny(cv2.imread("blurred.png"), 20, 60).sum())


def use_joblib():
    import joblib
    import numpy as np

    large = np.arange(500_000)  # large enough to be shared through /dev/shm
    sums = joblib.Parallel(2)(joblib.delayed(np.sum)(large[start:]) for start in range(3))
    return [list(map(int, sums)), joblib.Memory("cache", verbose=0).cache(np.cbrt)(27.0)]


def use_dask():
    import dask.array
    import dask.bag

    numbers = dask.array.arange(100_000, chunks=10_000)
    bag = dask.bag.from_sequence(range(-4, 4), npartitions=2)
    return [int((numbers * 2).sum().compute()), bag.map(abs).sum().compute(num_workers=2)]


def use_dask_cluster():
    import distributed

    with (
        distributed.LocalCluster(n_workers=1, dashboard_address=None) as cluster,
        distributed.Client(cluster) as client,
    ):
        return client.gather(client.map(abs, [-1, -2]))
