"""How well does one measurement find malignant tumours? Needs `pip install distributed`."""

import dask.dataframe
from distributed import Client
from sklearn.datasets import load_breast_cancer

from streamauc import BinaryAccumulator
from streamauc.integrations.dask import accumulate

if __name__ == "__main__":
    df = dask.dataframe.from_pandas(load_breast_cancer(as_frame=True).frame, npartitions=4)
    with Client(n_workers=2, dashboard_address=None):
        empty = BinaryAccumulator(pos_label=0)
        acc = accumulate(df, empty, label="target", score="worst concave points")
    print(f"{acc.n} rows, AUC {acc.auc():.3f}")
