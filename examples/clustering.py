"""Find the digits in images that a faulty scanner has shaded on the left, in the middle or on the right."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

import causalfair as cf

images, digits = load_digits(return_X_y=True)
kept = np.isin(digits, [0, 4, 7])
images, digits = images[kept], digits[kept]
shade = np.random.default_rng(0).integers(3, size=len(images))
images += 16 * (np.arange(64) % 8 // 3 == shade[:, None])

plain = KMeans(n_clusters=3, n_init=10, random_state=0).fit(images)
model = cf.models.NonRedundantClustering(n_clusters=3).fit(images, known=shade)

for name, labels in (("k-means", plain.labels_), ("Non-redundant clustering", model.labels_)):
    with_shade, with_digits = (adjusted_rand_score(truth, labels) for truth in (shade, digits))
    print(f"{name}: adjusted Rand index {with_shade:z.2f} with the shade, {with_digits:z.2f} with the digits")
print(model.redundancy_)
print(model.redundancy_.to_frame())
