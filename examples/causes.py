"""From Berkeley's gap in admission rates to a sentence about causes, one assumption at a time."""

import causalfair as cf

applicants = cf.berkeley()
roles = cf.FairnessGraph(
    outcome="Admit", favorable="Admitted", sensitive="Gender", protected="Female", explainable=["Dept"]
)
graph = roles.replace(edges="Gender -> Dept -> Admit; Gender -> Admit")


def show(step, result):
    print(f"{step}\n{result}\n")


show("1. The gap, men minus women", cf.fairness_indices(applicants, roles, counts="Freq")["cv_score"])
show("2. With no edges, nothing is assumed", cf.probabilities_of_causation(applicants, roles, counts="Freq"))
show("3. What the graph licenses", cf.probabilities_of_causation(applicants, graph, counts="Freq"))
show("4. Which paths carry the gap", cf.decompose(applicants, graph, counts="Freq"))
show("5. If the graph misses a common cause", cf.sensitivity(applicants, graph, counts="Freq"))
one_woman = cf.probabilities_of_causation(applicants, graph, counts="Freq", where={"Dept": "F"})
show("6. One woman whom department F rejected", one_woman.sentence)
confounded = graph.replace(edges=[*graph.edges, "Dept <-> Admit"])
direct = cf.causal_effect(applicants, confounded, "direct", counts="Freq")
show("7. The direct effect, if ability sways both the choice of department and admission", direct)
