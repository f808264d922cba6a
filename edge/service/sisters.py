"""Answers requests to the flatness and oxygen models."""

from collections.abc import Mapping

from platevision.core.messages import MAX_REASON_LENGTH, ModelReply, ModelRequest, Refused, refuse
from platevision.models.tabular.predictor import UNSEEN, TableModel


def ask_sister(models: Mapping[str, TableModel], request: ModelRequest, simulated_mill: bool) -> ModelReply | Refused:
    """The named model's prediction for the request's values, or why there is none."""
    model = models.get(request.model)
    if model is None:
        reason = f"no model is named {request.model}; the service has: {', '.join(models) or 'none'}"
        return refuse("unknown_model", reason, request.request_id)
    if model.simulated and not simulated_mill:
        return refuse("not_allowed", f"{request.model} was trained on simulated data", request.request_id)
    values = dict(request.values)
    for name in model.details.categories:
        given = _categories_given(name, request.values)
        if len(given) > 1:
            return refuse("malformed", f"{name} has {len(given)} categories; send one", request.request_id)
        values[name] = given[0] if given else ""
    answer = model.answer(values)
    if answer.refusal:
        return refuse("malformed", answer.refusal, request.request_id)
    remarks = [answer.defect] if answer.defect else []
    for cause, is_category in ((UNSEEN, True), ("outside the training range", False)):
        if names := [name for name in answer.out_of_range if (name in model.details.categories) == is_category]:
            remarks.append(f"{cause}: {', '.join(names)}")
    return ModelReply(
        request_id=request.request_id,
        model=request.model,
        values=answer.outputs,
        in_range=not answer.out_of_range,
        reason="; ".join(remarks)[:MAX_REASON_LENGTH],
    )


def _categories_given(name: str, values: Mapping[str, float | str]) -> list[float | str]:
    """The input's own value, and the category in each name such as `grade=Q235` whose value is not 0."""
    start = f"{name}="
    in_names = [key.removeprefix(start) for key, value in values.items() if key.startswith(start) and value != 0]
    return [*in_names, *([values[name]] if name in values else [])]
