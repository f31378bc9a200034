"""Where the discrimination is, whom it hit, and how to take it out of the data."""

from causalfair.discovery.indirect import IndirectRules, indirect_rules
from causalfair.discovery.records import Edited
from causalfair.discovery.repair import RuleRepair, repair_rules
from causalfair.discovery.rules import DiscriminatoryRules, Rule, discriminatory_rules
from causalfair.discovery.situation import SituationTest, situation_test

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
