"""The table of the kinds of policy, by the name under which each is stored."""

from cmdpkit.policies.protocol import AnyPolicy
from cmdpkit.policies.rules import RulePolicy
from cmdpkit.policies.table import Policy

POLICY_KINDS: dict[str, type[AnyPolicy]] = {each.kind: each for each in (Policy, RulePolicy)}
