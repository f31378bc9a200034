"""Recommend films without favouring the old ones, which are rated higher."""

import numpy as np
import pandas as pd

import causalfair as cf

rng = np.random.default_rng(0)
viewers, films = 300, 200
viewer, film = np.divmod(rng.choice(viewers * films, 15_000, replace=False), films)
recent = np.arange(films) % 2 == 1
taste = np.vecdot(rng.normal(size=(viewers, 2))[viewer], rng.normal(size=(films, 2))[film])
stars = rng.normal(3.6 - 0.4 * recent[film] + 0.4 * taste, 0.6).round().clip(1, 5)
ratings = pd.DataFrame({"viewer": viewer, "film": film, "recent": recent[film], "stars": stars})
train, test = ratings[:12_000], ratings[12_000:]

for eta in (0, 100):
    model = cf.models.NeutralRecommender(user="viewer", item="film", viewpoint="recent", eta=eta)
    model.fit(train, train.stars)
    error = np.abs(model.predict(test) - test.stars).mean()
    share = recent[model.recommend(range(viewers)).film].mean()
    print(f"eta={eta}: mean absolute error {error:.3f}; {share:.0%} of the recommended films are recent")
    print(model.neutrality(test), end="\n\n")

print(model.recommend([0, "a newcomer"], n=3))
