"""Three ways to be unfair, the tests that tell them apart, and the records that this takes."""

import causalfair as cf

models = {
    "group counts": cf.scenarios.latent_prejudice(latent=0, direct=0.1),
    "red-lining": cf.scenarios.red_lining(),
    "telling features": cf.scenarios.latent_prejudice(),
}
result = cf.study(
    models, sizes=[50, 200, 1_000, 5_000], replicates=2_000, kinds=["direct", "indirect", "latent"], power=0.8
)

print("Share of data sets in which each kind is detected")
print(result.to_frame().pivot(index=["model", "size"], columns="kind", values="detection_rate"))
print("\nRecords needed for 80% power")
print(result.records_needed.dropna()[["model", "kind", "records", "low", "high"]].to_string(index=False))
result.plot().savefig("power_study.png")
