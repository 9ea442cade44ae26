"""The two ways in which the lab corrects moto."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from calls import Call

Check = Callable[[Call], None]
Method = TypeVar("Method", bound=Callable[..., Any])

checks: dict[tuple[str, str], list[Check]] = defaultdict(list)


def before(model: str, *actions: str) -> Callable[[Check], Check]:
    """Runs a function before moto has one of these calls. It may raise a Refusal."""

    def register(check: Check) -> Check:
        for action in actions:
            checks[model, action].append(check)
        return check

    return register


def around(owner: Any) -> Callable[[Method], Method]:
    """Puts a function in the place of moto's of the same name, which it gets as its first argument."""

    def install(function: Method) -> Method:
        original = getattr(owner, function.__name__, None)

        def corrected(*args: Any, **kwargs: Any) -> Any:
            return function(original, *args, **kwargs)

        setattr(owner, function.__name__, corrected)
        return function

    return install
