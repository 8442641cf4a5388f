"""A sample of a run's hidden states: in two dimensions, and each one's neighbours."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenloom.core.arrays import Array
from tokenloom.core.errors import UsageError
from tokenloom.core.extras import require
from tokenloom.core.options import check_names
from tokenloom.core.shuffling import shuffled
from tokenloom.scoring.run import Run

METHODS = "PCA", "SVD", "UMAP"
_MOST_FILES = 8
_READ_FOR_EACH_KEPT = 6
_COLUMNS = ["example", "position", "word_id", "word", "label", "prediction", "loss", "hidden_state"]


class Embeddings(NamedTuple):
    """`states` has a row for each row of `words`."""

    words: pa.Table
    states: Array


def hidden_states(run: Run, sample: int = 5000, seed: int = 0) -> Embeddings:
    """A sample of labelled tokens, from the starts of up to eight stretches of the run.

    Args:
        run: A tagger's run, scored with `hidden_states`.
        sample: The most tokens to draw.
        seed: Another draws others.

    Returns:
        The words, and their states.

    Examples:
        >>> embeddings = queries.hidden_states(ner_run, 1000)
    """
    if not run.manifest.options.get("hidden_states"):
        raise UsageError("The run has no hidden states. Score again with --hidden-states.")
    files = run.files("tokens")
    files = files[:: -(-len(files) // _MOST_FILES)]
    size = -(-sample * _READ_FOR_EACH_KEPT // len(files))
    readers = (pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) for file in files)
    pool = pa.Table.from_batches(
        next(each.iter_batches(size, columns=_COLUMNS)) for each in readers
    )
    labelled = np.flatnonzero(pool["label"].is_valid())
    drawn = pool.take(np.sort(labelled[shuffled(len(labelled), seed)[:sample]]))
    states = drawn["hidden_state"].combine_chunks().flatten().to_numpy().reshape(len(drawn), -1)
    return Embeddings(drawn.drop_columns("hidden_state"), states.astype(np.float32))


def project(states: Array, method: str = "PCA") -> Array:
    """Lay hidden states out in the plane.

    Args:
        states: A row for each word.
        method: "PCA", "UMAP", or "SVD", which is PCA without taking out the mean.

    Returns:
        Two coordinates for each row.

    Examples:
        >>> points = queries.project(queries.hidden_states(ner_run).states)
    """
    check_names([method], METHODS, "method")
    if len(states) < 4:
        raise UsageError("A plot needs four words or more.")
    if method == "UMAP":
        near = min(15, len(states) - 1)
        reducer = require("umap", "explore", "UMAP").UMAP(
            n_neighbors=near, compatibility_layout=True, random_state=0, n_jobs=1
        )
    else:
        kinds = require("sklearn.decomposition", "explore", method)
        reducer = (kinds.PCA if method == "PCA" else kinds.TruncatedSVD)(2, random_state=0)
    return np.asarray(reducer.fit_transform(states))


def neighbours(embeddings: Embeddings, row: int, count: int = 10) -> pa.Table:
    """The other words of a sample that are nearest to one.

    Args:
        embeddings: What `hidden_states` gave.
        row: The word's row there.
        count: How many to give.

    Returns:
        Their rows of `words`, each with its cosine `similarity`.

    Examples:
        >>> nearest = queries.neighbours(queries.hidden_states(ner_run), 0)
    """
    norms = np.linalg.norm(embeddings.states, axis=1).clip(1e-12)
    similarity = embeddings.states @ embeddings.states[row] / norms / norms[row]
    order = np.argsort(-similarity, kind="stable")
    nearest = order[order != row][:count]
    return embeddings.words.take(nearest).append_column("similarity", pa.array(similarity[nearest]))
