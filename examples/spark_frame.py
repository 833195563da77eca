"""How well does one measurement find malignant tumours? Add --connect for Spark Connect."""

import os
import sys

from pyspark.sql import SparkSession
from sklearn.datasets import load_breast_cancer

from streamauc import BinaryAccumulator
from streamauc.integrations.spark import accumulate

os.environ["PYSPARK_PYTHON"] = sys.executable  # so that the executors find streamauc
if "--connect" in sys.argv:
    spark = SparkSession.builder.remote("local[2]").getOrCreate()
else:
    spark = SparkSession.builder.master("local[2]").getOrCreate()

frame = load_breast_cancer(as_frame=True).frame
df = spark.createDataFrame(frame).repartition(4)
acc = accumulate(df, BinaryAccumulator(pos_label=0), label="target", score="worst concave points")

alone = BinaryAccumulator(pos_label=0).update(frame["target"], frame["worst concave points"])
print(f"{acc.n} rows, AUC {acc.auc():.3f}, the same bytes as one process: {acc == alone}")
spark.stop()
