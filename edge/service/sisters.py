"""Answers requests to the flatness and oxygen models."""

from collections.abc import Mapping

from platevision.core.messages import MAX_REASON_LENGTH, ModelReply, ModelRequest, Refused, refuse
from platevision.models.tabular.predictor import TableModel


def ask_sister(models: Mapping[str, TableModel], request: ModelRequest, simulated_mill: bool) -> ModelReply | Refused:
    """The named model's prediction for the request's values, or why there is none."""
    model = models.get(request.model)
    if model is None:
        reason = f"no model is named {request.model}; the service has: {', '.join(models) or 'none'}"
        return refuse("unknown_model", reason, request.request_id)
    if model.simulated and not simulated_mill:
        return refuse("not_allowed", f"{request.model} was trained on simulated data", request.request_id)
    answer = model.answer(request.values)
    if answer.refusal:
        return refuse("malformed", answer.refusal, request.request_id)
    remarks = [answer.defect] if answer.defect else []
    if answer.out_of_range:
        remarks.append(f"outside the training range: {', '.join(answer.out_of_range)}")
    return ModelReply(
        request_id=request.request_id,
        model=request.model,
        values=answer.outputs,
        in_range=not answer.out_of_range,
        reason="; ".join(remarks)[:MAX_REASON_LENGTH],
    )
