"""Save scikit-learn's wines as the table that docs/your-data.md walks through."""

import sys

import pandas
from sklearn.datasets import load_wine

wine = load_wine()
table = pandas.DataFrame(wine.data, columns=wine.feature_names)
table.assign(cultivar=wine.target_names[wine.target]).to_csv(sys.argv[1], index=False)
