"""Where the discrimination is, whom it hit, and how to take it out of the data."""

from causalfair.inference.discovery.indirect import IndirectRules, indirect_rules
from causalfair.inference.discovery.records import Edited
from causalfair.inference.discovery.repair import RuleRepair, repair_rules
from causalfair.inference.discovery.rules import DiscriminatoryRules, Rule, discriminatory_rules
from causalfair.inference.discovery.situation import SituationTest, situation_test

__all__ = [
    "DiscriminatoryRules",
    "Edited",
    "IndirectRules",
    "Rule",
    "RuleRepair",
    "SituationTest",
    "discriminatory_rules",
    "indirect_rules",
    "repair_rules",
    "situation_test",
]
