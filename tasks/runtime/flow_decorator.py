"""What all flows share: a run's name, its parameters, and how it fails."""

import re
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, ParamSpec

from prefect import Flow, flow, get_client
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.states import Failed, State

from diagnose.service.catch_up import is_scheduled
from diagnose.service.overrides import with_defaults
from diagnose.tasks.runtime.failures import public_message, real_errors
from diagnose.tasks.runtime.summary import in_form_terms
from diagnose.tasks.runtime.withholding import allow

P = ParamSpec("P")
_SUGGESTED_BY_THE_FORM = re.compile(
    "(Awesome|Rustic|Small|Gorgeous|Fantastic|Sleek|Intelligent|Unbranded|Refined|Licensed|Generic|Practical|Ergonomic"
    "|Handcrafted|Tasty|Handmade|Incredible)-.+"
)


def diagnose_flow(name: str, run_name: str) -> Callable[[Callable[P, State]], Flow[P, State]]:
    """Returns our `@flow`. `run_name` is a template of the parameters, for a run that nobody has named."""

    def decorate(function: Callable[P, State]) -> Flow[P, State]:
        @wraps(function)
        def run(*args: P.args, **kwargs: P.kwargs) -> State:
            try:
                with real_errors():
                    parameters = _parameters()
                    allow(parameters)
                    return function(**parameters)  # type: ignore[call-arg, arg-type]
            except Exception as error:  # the caller gets it raised, and Prefect gets only the message
                return Failed(message=in_form_terms(public_message(error)), data=error)

        return flow(name=name, flow_run_name=partial(_run_name, run_name), persist_result=False)(run)

    return decorate


def _context() -> tuple[FlowRunContext, FlowRun]:
    context = FlowRunContext.get()
    assert context and context.flow_run
    return context, context.flow_run


def _parameters() -> dict[str, object]:
    """Where a schedule's overrides leave something empty, the deployment's own value holds."""
    context, run = _context()
    parameters = dict(context.parameters or {})
    if not (context.flow and run.deployment_id and is_scheduled(run)):
        return parameters
    with get_client(sync_client=True) as client:
        whole = with_defaults(run.parameters, client.read_deployment(run.deployment_id).parameters)
        if whole != run.parameters:
            client.update_flow_run(run.id, parameters=whole)
    return parameters | context.flow.validate_parameters(whole)


def _run_name(template: str) -> str:
    context, run = _context()
    is_random = is_scheduled(run) or _SUGGESTED_BY_THE_FORM.fullmatch(run.name) or _is_slug(run.name)
    return template.format(**context.parameters or {}) if is_random or not run.deployment_id else run.name


def _is_slug(name: str) -> bool:
    """Whether it is of the kind that the server makes up, such as `brave-otter`."""
    words = name.split("-")
    return len(words) == 2 and set(words) <= _slug_words()


@cache
def _slug_words() -> set[str]:
    from coolname.data import config

    word_lists: Any = config
    return {word for word_list in word_lists.values() for word in word_list.get("words", ())}
