"""Other kinds of model, trained on the same rows and folds as the scorer."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neural_network import MLPClassifier

from training.corpus import FOLDS, LOW
from training.fit import Trainer, Vector


def rivals(trainer: Trainer) -> Iterator[tuple[str, Vector]]:
    """Each family's log-odds of "more than easy" for every row, from a model that has not seen the row's fold."""
    counts = DictVectorizer().fit_transform([dict.fromkeys(reading.terms, 1) for reading in trainer.readings])
    counts.indices, counts.indptr = counts.indices.astype(np.int32), counts.indptr.astype(np.int32)
    counts, dense = counts[:, counts.getnnz(0) > 2], trainer.content.dense * 3
    families = {
        "TF-IDF regression": (LogisticRegression(max_iter=200), TfidfTransformer().fit_transform(counts)),
        "naive Bayes": (MultinomialNB(), counts),
        "boosted trees": (HistGradientBoostingClassifier(max_depth=4, max_bins=32, random_state=0), dense),
        "neural network": (MLPClassifier((32,), alpha=0.03, early_stopping=True, random_state=0), dense),
    }
    for name, (model, features) in families.items():
        log_odds = np.zeros(len(trainer.rows))
        for fold in range(len(FOLDS)):
            seen = trainer.folds != fold
            model.fit(features[seen], trainer.tiers[seen] > LOW, sample_weight=trainer.importance[seen])
            log_odds[~seen] = np.diff(np.log(model.predict_proba(features[~seen]) + np.float64(1e-300)))[:, 0]
        yield name, log_odds
