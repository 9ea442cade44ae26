"""Evaluates identity policies. moto's own evaluation knows no condition keys or variables."""

import re
from collections.abc import Iterable
from typing import Any

from calls import Refusal

# Condition keys, in lower case, and their values.
Context = dict[str, list[str]]


def allows(policies: Iterable[Any], action: str, resource: str, context: Context) -> bool:
    effects = set()
    for policy in policies:
        # Only this version of the language has variables.
        variables = context if policy.get("Version") == "2012-10-17" else None
        for statement in listed(policy["Statement"]):
            if applies(statement, action, resource, context, variables):
                effects.add(statement["Effect"])
    return effects == {"Allow"}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def applies(statement: Any, action: str, resource: str, context: Context, variables: Context | None) -> bool:
    actions = listed(statement.get("Action") or statement["NotAction"])
    if any(matches(one.lower(), action.lower(), None) for one in actions) != ("Action" in statement):
        return False
    resources = listed(statement.get("Resource") or statement["NotResource"])
    if any(matches(one, resource, variables) for one in resources) != ("Resource" in statement):
        return False
    return all(
        holds(operator, [text(value) for value in listed(wanted)], context.get(key.lower()), variables)
        for operator, conditions in statement.get("Condition", {}).items()
        for key, wanted in conditions.items()
    )


def text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def matches(pattern: str, value: str, variables: Context | None, wildcards: bool = True) -> bool:
    expression = ""
    for part in re.split(r"(\$\{[^}]*\}|[*?])", pattern):
        if part in ("*", "?") and wildcards:
            expression += ".*" if part == "*" else "."
        elif part.startswith("${") and variables is not None:
            name = part[2:-1].lower()
            if name not in ("*", "?", "$") and not variables.get(name):
                return False
            expression += re.escape(variables.get(name, [name])[0])
        else:
            expression += re.escape(part)
    return re.fullmatch(expression, value, re.DOTALL) is not None


def holds(operator: str, wanted: list[str], actual: list[str] | None, variables: Context | None) -> bool:
    quantifier, _, name = operator.rpartition(":")
    if name == "Null":
        return (not actual) == (wanted[0] == "true")
    negated = "Not" in name
    if not actual:
        return name.endswith("IfExists") or quantifier == "ForAllValues" or (negated and not quantifier)
    name = name.removesuffix("IfExists").replace("Not", "")
    if name in ("StringEqualsIgnoreCase", "Bool"):
        wanted, actual = [one.lower() for one in wanted], [one.lower() for one in actual]
    elif name not in ("StringEquals", "StringLike", "ArnEquals", "ArnLike"):
        raise Refusal("NotImplemented", f"The lab cannot evaluate the operator {operator}.")
    wildcards = name in ("StringLike", "ArnEquals", "ArnLike")
    results = [any(matches(one, value, variables, wildcards) for one in wanted) != negated for value in actual]
    return all(results) if quantifier == "ForAllValues" else any(results)
