"""Agglomerative clustering of speech blocks, with Viterbi resegmentation after each merge.

K-means first gives more clusters than there are speakers, so no step compares all pairs of blocks.
"""

from dataclasses import dataclass

import numpy as np

from fewhours.diarization.features import WINDOW_BLOCKS, Array, SpeechBlocks
from fewhours.diarization.viterbi import find_best_labels
from fewhours.execution.progress import check_cancelled

UNLABELED = -1
INITIAL_CLUSTER_COUNT = 16
KMEANS_ITERATIONS = 10
# These two are squared distances multiplied by seconds, in units of the noise variance.
CHANGE_PENALTY = 0.3
MIN_SEPARATION = 3.7
# One voice varies with effort and distance, so more speech does not make every difference significant.
# The total duration is scaled down to this bound, and this variance never averages out.
MAX_EFFECTIVE_SECONDS, SESSION_VARIANCE = 80.0, 0.03
# Without this variance, merging keeps two halves of the main speaker and absorbs one who speaks little.
MERGE_VARIANCE = 0.05
FORBIDDEN_SCORE = -1e6


@dataclass(frozen=True)
class Clustering:
    scores: Array
    """Shape (blocks, speakers). The labeled speakers are the first columns."""
    distinct_count: int
    """The number of speakers that differ enough to be detected without a given count."""


def cluster_blocks(blocks: SpeechBlocks, speaker_count: int | None, known_labels: Array) -> Clustering:
    """Cluster `blocks` into at most `speaker_count` speakers, or estimate the count if it is None.

    `known_labels` has each block's speaker index, or `UNLABELED`. Its indices are contiguous from 0.
    """
    known_count = int(known_labels.max()) + 1
    min_count = max(speaker_count or 1, known_count)
    clusterer = _Clusterer(blocks, known_labels)
    labels = clusterer.initialize_labels(max(INITIAL_CLUSTER_COUNT, 2 * min_count))
    while True:
        check_cancelled()
        labels = clusterer.resegment(labels, min_count)
        if labels.max() < min_count or (speaker_count is None and clusterer.are_distinct(labels)):
            break
        labels = clusterer.merge_closest(labels)
    scores = clusterer.compute_scores(clusterer.resegment(labels, labels.max() + 1))
    while not clusterer.are_distinct(labels):
        labels = clusterer.merge_closest(labels)
    return Clustering(scores, int(labels.max()) + 1)


def _renumber_labels(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1]


class _Clusterer:
    def __init__(self, blocks: SpeechBlocks, known_labels: Array) -> None:
        self.blocks, self.known_labels, self.known_count = blocks, known_labels, int(known_labels.max()) + 1
        self.durations = blocks.durations.astype(np.float32)
        embeddings = blocks.embeddings - self.durations @ blocks.embeddings / self.durations.sum()
        # Blocks two apart share a speaker but no phone, so their difference measures the noise.
        weights = 1 / (1 / self.durations[2:] + 1 / self.durations[:-2])
        variances = np.square(embeddings[2:] - embeddings[:-2]).sum(1) * weights
        self.embeddings = embeddings / np.sqrt(np.median(variances) + 1e-6 if len(variances) else 1)

    def initialize_labels(self, cluster_count: int) -> Array:
        """Run k-means on windows of blocks, from centroids that are evenly spaced in time."""
        window_indices = np.arange(len(self.embeddings)) // WINDOW_BLOCKS
        offsets = np.arange(0, len(self.embeddings), WINDOW_BLOCKS)
        windows = np.add.reduceat(self.embeddings * self.durations[:, None], offsets)
        windows /= np.linalg.norm(windows, axis=1, keepdims=True) + 1e-9
        centroids = windows[np.unique(np.linspace(0, len(windows) - 1, cluster_count).astype(int))]
        for _ in range(KMEANS_ITERATIONS):
            labels = _renumber_labels((windows @ centroids.T).argmax(1))
            centroids = np.eye(labels.max() + 1, dtype=np.float32)[labels].T @ windows
            centroids /= np.linalg.norm(centroids, axis=1, keepdims=True) + 1e-9
        is_known = self.known_labels != UNLABELED
        return _renumber_labels(
            np.where(is_known, self.known_labels, labels[window_indices] + self.known_count)
        )

    def resegment(self, labels: Array, min_count: int) -> Array:
        """Reassign the blocks to the clusters, unless fewer than `min_count` clusters would remain."""
        scores = self.compute_scores(labels)
        updated = find_best_labels(scores, self.blocks.starts, self.blocks.ends, CHANGE_PENALTY)
        updated = _renumber_labels(updated)
        return updated if updated.max() + 1 >= min_count else labels

    def compute_scores(self, labels: Array) -> Array:
        """Return each block's Gaussian log-likelihood for each cluster, up to a constant for each block."""
        centroids, _ = self._compute_centroids(labels)
        scores = (self.embeddings @ centroids.T - np.square(centroids).sum(1) / 2) * self.durations[:, None]
        is_known = self.known_labels != UNLABELED
        scores[is_known] = FORBIDDEN_SCORE * (1 - np.eye(len(centroids))[self.known_labels[is_known]])
        return scores

    def merge_closest(self, labels: Array) -> Array:
        """Merge the pair of clusters with the lowest cost: Ward's criterion, bounded for large clusters."""
        distances, variances = self._compare_clusters(labels)
        costs = (distances - variances) / (variances + MERGE_VARIANCE)
        kept_label, merged_label = sorted(np.unravel_index(costs.argmin(), costs.shape))
        return _renumber_labels(np.where(labels == merged_label, kept_label, labels))

    def are_distinct(self, labels: Array) -> bool:
        """Return whether the noise-normalized distance of every cluster pair exceeds `MIN_SEPARATION`."""
        distances, variances = self._compare_clusters(labels)
        scale = max(self.durations.sum() / MAX_EFFECTIVE_SECONDS, 1)
        return bool(((distances - variances) / (scale * variances + SESSION_VARIANCE)).min() > MIN_SEPARATION)

    def _compare_clusters(self, labels: Array) -> tuple[Array, Array]:
        """Return the squared distances between centroids, and the part of each that noise explains.

        The distance is infinite for a pair that cannot merge.
        """
        centroids, durations = self._compute_centroids(labels)
        distances = np.square(centroids[:, None] - centroids).sum(2)
        distances[: self.known_count, : self.known_count] = np.inf
        np.fill_diagonal(distances, np.inf)
        return distances, 1 / durations[:, None] + 1 / durations

    def _compute_centroids(self, labels: Array) -> tuple[Array, Array]:
        weights = np.eye(labels.max() + 1, dtype=np.float32)[labels].T * self.durations
        return weights @ self.embeddings / weights.sum(1, keepdims=True), weights.sum(1)
