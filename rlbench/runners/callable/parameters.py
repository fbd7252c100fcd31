"""A function or a class gets its parameters as they are. Its signature checks them later."""

from rlbench.config.parameters import ParameterRules

RULES = ParameterRules()
