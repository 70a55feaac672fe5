"""Word vectors from a multilingual sentence encoder.

A regression on these folds into one weight a word, so the scorer rates words that no training prompt holds, and needs
no encoder at run time.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel, AutoTokenizer

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENGLISH_WORDS = "google-bert/bert-base-uncased"  # only its word list is used
CACHE = Path(".cache/training")
DIMENSIONS = 256
BATCH = 256
LENGTH = 0.6  # of a typical vector: the longer, the more a word's meaning counts beside its own weight
_CHINESE = "[\u4e00-\u9fff]"

Matrix = NDArray[np.float32]


def word_vectors(prompts: Sequence[str]) -> dict[str, Matrix]:
    words = _words(prompts)
    path = CACHE / f"{hashlib.sha256(' '.join([ENCODER, *words]).encode()).hexdigest()[:16]}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, _evened(_encode(words)))
    return dict(zip(words, np.load(path) * LENGTH, strict=True))


def _words(prompts: Sequence[str]) -> list[str]:
    english = {
        word for word in AutoTokenizer.from_pretrained(ENGLISH_WORDS).get_vocab() if re.fullmatch("[a-z]+", word)
    }
    pieces = AutoTokenizer.from_pretrained(ENCODER).get_vocab()
    chinese = {word for word in pieces if re.fullmatch(f"{_CHINESE}{{1,2}}", word)}
    seen: Counter[str] = Counter()
    for prompt in prompts:
        seen.update({*re.findall(r"\\?[a-z]{1,24}", prompt.lower()), *re.findall(f"(?=({_CHINESE}{{2}}))", prompt)})
    return sorted(english | chinese | {word for word, count in seen.items() if count > 1}, key=lambda w: (len(w), w))


def _encode(words: Sequence[str]) -> Matrix:
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)
    encoder = AutoModel.from_pretrained(ENCODER).eval()
    vectors = []
    for start in range(0, len(words), BATCH):
        batch = tokenizer(words[start : start + BATCH], padding=True, return_tensors="pt")
        with torch.inference_mode():
            states = encoder(**batch).last_hidden_state
        mask = batch["attention_mask"][..., None]
        vectors.append(((states * mask).sum(1) / mask.sum(1)).numpy())
    return np.concatenate(vectors)


def _evened(vectors: Matrix) -> Matrix:
    """Half-whitened, so that a few strong directions do not drown the rest."""
    centred = vectors - vectors.mean(0)
    _, spread, axes = np.linalg.svd(centred, full_matrices=False)
    evened = centred @ axes[:DIMENSIONS].T / np.sqrt(spread[:DIMENSIONS])
    return evened / np.linalg.norm(evened, axis=1).mean()
