"""Non-redundant clustering beside scikit-learn's KMeans, each with ten starts.

KMeans solves an easier problem and is a yardstick only. The data are simulated or come with scikit-learn.
"""

import numpy as np
from scipy.sparse import csr_array
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import parser, report, seconds
from causalfair.models import NonRedundantClustering


def measurements(rows, columns, groups, overlap=0.0):
    """Known groups lie 20 standard deviations apart and hidden ones 6."""
    rng = np.random.default_rng(0)
    known, hidden = rng.integers(groups, size=(2, rows))
    hidden = np.where(rng.random(rows) < overlap, known, hidden)
    axes = np.linalg.qr(rng.normal(size=(columns, columns))).Q / np.sqrt(2)
    return rng.normal(size=(rows, columns)) + 20 * axes[known] + 6 * axes[groups + hidden], known, hidden


def documents(rows, words, groups):
    """Of a document's 100 words, 70% follow its known topic and 30% its hidden one."""
    rng = np.random.default_rng(0)
    known, hidden = rng.integers(groups, size=(2, rows))
    topics = rng.dirichlet(np.full(words, 0.3), 2 * groups)
    counts = rng.multinomial(100, 0.7 * topics[known] + 0.3 * topics[groups + hidden])
    return csr_array(counts, dtype=float), known, hidden


def digits(wanted, shade=16):
    """Each image has one vertical band brightened. There are as many bands as digits, up to eight."""
    images, labels = load_digits(return_X_y=True)
    kept, bands = np.isin(labels, wanted), min(len(wanted), 8)
    band = np.random.default_rng(0).integers(bands, size=kept.sum())
    return images[kept] + shade * (np.arange(64) % 8 * bands // 8 == band[:, None]), band, labels[kept]


def compare(name, X, known, hidden):
    """Print the times, and return the row of the table of accuracy."""
    clusters = len(set(hidden))
    ours, peer = NonRedundantClustering(clusters), KMeans(clusters, n_init=10, random_state=0)
    times = [seconds(fit, repeats=3) for fit in (lambda: ours.fit(X, known=known), lambda: peer.fit(X))]
    report(
        f"Clustering, 10 starts: {name}", times[0], "KMeans, 10 starts: ignores the known groups", times[1]
    )
    scores = [adjusted_rand_score(truth, fit.labels_) for fit in (peer, ours) for truth in (known, hidden)]
    return f"| {name} | {' | '.join(f'{score:z.2f}' for score in scores)} |"


if __name__ == "__main__":
    parser(__doc__).parse_args()
    rows = [
        compare("2,000 x 20 measurements, 2 groups", *measurements(2_000, 20, 2)),
        compare("The same, 80% overlap", *measurements(2_000, 20, 2, overlap=0.8)),
        compare("The same, 90% overlap", *measurements(2_000, 20, 2, overlap=0.9)),
        compare("The same, 95% overlap", *measurements(2_000, 20, 2, overlap=0.95)),
        compare("100,000 x 50 measurements, 4 groups", *measurements(100_000, 50, 4)),
        compare("10,000 x 2,000 sparse counts, 4 groups", *documents(10_000, 2_000, 4)),
        compare("Digits 0 and 1", *digits([0, 1])),
        compare("Digits 0, 4 and 7", *digits([0, 4, 7])),
        compare("All ten digits", *digits(range(10))),
    ]
    print("\n| Data | KMeans, known | KMeans, hidden | Ours, known | Ours, hidden |\n|---|---|---|---|---|")
    print(*rows, sep="\n")
    clean, _, labels = digits(range(10), shade=0)
    found = KMeans(10, n_init=10, random_state=0).fit_predict(clean)
    print(f"KMeans on all ten digits with no nuisance: {adjusted_rand_score(labels, found):.2f}")
