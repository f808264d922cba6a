"""Subscriptions that tell what a Read would, within limits. Each override says what asyncua does without it."""

import secrets
from dataclasses import replace
from typing import Any

from asyncua import ua
from asyncua.server.index_range import read_index_range
from asyncua.server.monitored_item_service import MonitoredItemService, MonitoredItemValues
from asyncua.server.subscription_service import SubscriptionService

MAX_SUBSCRIPTIONS = 100
MIN_PUBLISHING_MS = 20.0
MAX_QUEUED_CHANGES = 100  # for one monitored item, and unacknowledged for one subscription


class Subscriptions(SubscriptionService):
    """asyncua's subscription service, with a least publishing interval and ids that are hard to guess.

    asyncua would publish as often as it is asked to, and lets any client end a subscription whose id it knows.
    """

    async def create_subscription(self, params: ua.CreateSubscriptionParameters, *args: Any, **options: Any) -> Any:
        self._sub_id_counter = secrets.randbelow(2**31)
        created = await super().create_subscription(_no_faster_than_allowed(params), *args, **options)
        subscription = self.subscriptions[created.SubscriptionId]
        subscription.monitored_item_srv = _MonitoredItems(subscription, self.aspace)
        return created

    def modify_subscription(self, params: ua.ModifySubscriptionParameters) -> Any:
        return super().modify_subscription(_no_faster_than_allowed(params))


class _MonitoredItems(MonitoredItemService):
    async def datachange_callback(self, handle: int, value: ua.DataValue, error: ua.StatusCode | None = None) -> None:
        """asyncua would send the whole array, whichever elements were asked for."""
        wanted = self._monitored_items[self._monitored_datachange[handle]].read_value_id
        if wanted and wanted.IndexRange and not error:
            value = read_index_range(value, wanted.IndexRange)
        await super().datachange_callback(handle, value, error)

    def _is_deadband_exceeded(self, values: MonitoredItemValues, flt: ua.DataChangeFilter) -> bool:
        """Under a deadband, asyncua would never report an array again, nor that a value has gone stale."""
        old, new = values.get_old_datavalue(), values.get_current_datavalue()
        if flt.DeadbandType != ua.DeadbandType.Absolute or not old or not new or old.StatusCode != new.StatusCode:
            return True
        before, after = _elements(old), _elements(new)
        if len(before) != len(after) or not all(type(each) in (int, float) for each in before + after):
            return True
        return any(abs(a - b) > flt.DeadbandValue for a, b in zip(after, before, strict=True))

    def _modify_monitored_item(self, params: ua.MonitoredItemModifyRequest) -> ua.MonitoredItemModifyResult:
        """asyncua limits an item's queue only when the item is created."""
        wanted = params.RequestedParameters
        allowed = replace(wanted, QueueSize=self._revise_queue_size(wanted.QueueSize))
        return super()._modify_monitored_item(replace(params, RequestedParameters=allowed))


def _no_faster_than_allowed(params: Any) -> Any:
    return replace(params, RequestedPublishingInterval=max(MIN_PUBLISHING_MS, params.RequestedPublishingInterval))


def _elements(value: ua.DataValue) -> list[Any]:
    content = value.Value.Value if value.Value else None
    return content if isinstance(content, list) else [content]
