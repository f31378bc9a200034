"""A lender who never sees race still discriminates, through the neighbourhood."""

import causalfair as cf

model = cf.scenarios.red_lining()
truth = model.true_prejudice()
result = cf.audit(model.sample(20_000, seed=0), model.graph)
for kind in ("direct", "indirect", "latent"):
    print(f"{truth[kind]}; the audit says {result.prejudice[kind].verdict}")

print("\nRemoving direct prejudice changes nothing. Its cost:", model.fairize("direct").cost)

fair = model.fairize("indirect")
print(f"\n{fair}")
synthetic = fair.sample(20_000, seed=0)
print("\nIn its samples, the CV score is", cf.fairness_indices(synthetic, fair.graph)["cv_score"])
