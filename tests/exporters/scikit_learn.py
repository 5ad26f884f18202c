"""Usage: scikit_learn.py FOLDER

Fits small scikit-learn models, and writes each one's export with scikit-learn's own predictions.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from cases import save_case
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, preprocessing, tree
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

rng = np.random.default_rng(0)
X = rng.standard_normal((300, 5)).astype(np.float32)
GAPS = np.where(rng.random(X.shape) < 0.1, np.float32("nan"), X)
CODES = rng.integers(0, 4, X.shape).astype(np.float32)
AMOUNT = X @ rng.standard_normal(5) + rng.standard_normal(300)
TWO = np.where(AMOUNT > 0, 7, 3)
THREE = np.digitize(AMOUNT, [-1, 1]) * 10
WORDS = np.array(["low", "middle", "high"])[THREE // 10]
PAIR = np.stack([AMOUNT, X[:, 0]], 1)
SMALL = {"n_estimators": 11, "max_depth": 4, "random_state": 0}


def logistic(*steps):
    return make_pipeline(*steps, linear_model.LogisticRegression())


def encoded(encoder):
    return logistic(make_column_transformer((encoder, [0, 3]), (preprocessing.MinMaxScaler(), [1, 2])))


MODELS = {
    "tree": (tree.DecisionTreeClassifier(max_depth=4, random_state=0), X, THREE),
    "forest_of_two_classes": (ensemble.RandomForestClassifier(**SMALL), X, TWO),
    "forest_of_words": (ensemble.RandomForestClassifier(**SMALL), X, WORDS),
    "forest_regressor": (ensemble.ExtraTreesRegressor(**SMALL), X, PAIR),
    "boosted_of_two_classes": (ensemble.GradientBoostingClassifier(**SMALL), X, TWO),
    "boosted_of_three_classes": (ensemble.GradientBoostingClassifier(**SMALL), X, THREE),
    "boosted_regressor": (ensemble.GradientBoostingRegressor(**SMALL), X, AMOUNT),
    "ridge": (linear_model.Ridge(), X, PAIR),
    "scaled": (logistic(preprocessing.StandardScaler()), X * 50 + 1000, TWO),
    "normalised": (logistic(preprocessing.Normalizer()), X, WORDS),
    "binarised": (logistic(preprocessing.Binarizer(threshold=0.5)), X, THREE),
    "imputed": (logistic(SimpleImputer()), GAPS, THREE),
    "one_hot": (encoded(preprocessing.OneHotEncoder(sparse_output=False)), CODES, TWO),
    "ordinal": (encoded(preprocessing.OrdinalEncoder()), CODES, TWO),
}


def save(folder, model, x, **options):
    held_out = x[200:]
    outputs = [model.predict(held_out)]
    if is_classifier(model):
        outputs.append(model.predict_proba(held_out).astype(np.float32))
    else:
        outputs[0] = outputs[0].astype(np.float32).reshape(len(held_out), -1)
    exported = to_onnx(model, x[:1], target_opset={"": 18, "ai.onnx.ml": 3}, **options)
    save_case(folder, exported, [held_out], outputs if options else [])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, (model, x, y) in MODELS.items():
        model.fit(x[:200], y[:200])
        save(Path(sys.argv[1], "tensors", name), model, x, options={"zipmap": False} if is_classifier(model) else {})
    save(Path(sys.argv[1], "default"), MODELS["forest_of_words"][0], X)
