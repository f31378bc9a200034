"""Where the discrimination is, whom it hit, and how to take it out of the data."""

from causalfair.discovery.indirect import indirect_rules
from causalfair.discovery.repair import repair_rules
from causalfair.discovery.repair_result import RuleRepair
from causalfair.discovery.results import DiscriminatoryRules, IndirectRules, Rule
from causalfair.discovery.rules import discriminatory_rules
from causalfair.discovery.situation import situation_test
from causalfair.discovery.situation_result import SituationTest
from causalfair.discovery.source import Edited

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
