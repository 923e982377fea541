from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from digits import HELD_OUT, LABELS, PIXELS, check_learnt, record
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler


def save(folder, estimator, features, columns=None):
    Path(folder).mkdir()
    joblib.dump(estimator, f"{folder}/model.joblib")
    inputs = {name: features[name].tolist() for name in columns} if columns else {"input": features}
    methods = [method for method in ["predict", "predict_proba"] if hasattr(estimator, method)]
    record(folder, inputs, {method: getattr(estimator, method)(features).tolist() for method in methods})


forest = RandomForestClassifier(20, random_state=0).fit(PIXELS, LABELS)
check_learnt(forest.predict_proba(HELD_OUT))
save("forest", forest, HELD_OUT.astype(float))

rng = np.random.default_rng(0)
table = pd.DataFrame({"id": range(200), "plan": rng.choice(["free", "płatny"], 200), "age": rng.random(200)})
table["seats"] = rng.integers(1, 4, 200)
leaves = np.where((table["plan"] == "free") & (table["age"] < 0.6), "leaves", "stays")
table.loc[::9, "age"] = np.nan
categories = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
numbers = make_pipeline(SimpleImputer(), StandardScaler())
columns = make_column_transformer((categories, ["plan", "seats"]), (numbers, ["age"]))
pipeline = make_pipeline(columns, LogisticRegression()).fit(table, leaves)
save("columns", pipeline, table, ["plan", "age", "seats"])

# The function hides what the columns are for.
hidden = make_pipeline(FunctionTransformer(pd.DataFrame.dropna, kw_args={"how": "all"}), columns, Ridge())
save("hidden-columns", hidden.fit(table, leaves == "stays"), table, list(table))

texts = ["a fine goose", "a foul goose", "fine weather", "foul weather"]
reader = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, ["good", "bad"] * 2)
save("texts", reader, ["so fine", "most foul"])
