"""The standard Server object, from which a client learns what this server can do.

asyncua leaves most of its variables null, and some PLCs do not connect to a server that shows one.
"""

from asyncua import Node, Server, ua
from asyncua.common.ua_utils import get_node_children
from asyncua.server.browse_continuation import MAX_CONTINUATION_POINTS

from platevision.edge.links.opcua.subscriptions import MAX_QUEUED_CHANGES, MAX_SUBSCRIPTIONS, MIN_PUBLISHING_MS

MAX_NODES_PER_REQUEST = 1000  # so many fit in one message; asyncua would promise 10,000
_BINARY_TCP_PROFILE = "http://opcfoundation.org/UA-Profile/Transport/uatcp-uasc-uabinary"

_Type = ua.VariantType
_LIMITED_REQUESTS = ("Read", "Write", "MethodCall", "Browse", "RegisterNodes", "TranslateBrowsePathsToNodeIds")
_NODES_PER_REQUEST = ua.Variant(MAX_NODES_PER_REQUEST, _Type.UInt32)

# Nodes are named by their path below the Server object, as in asyncua's ObjectIds.
_VALUES = {
    "Auditing": ua.Variant(False),
    "ServerStatus_SecondsTillShutdown": ua.Variant(0, _Type.UInt32),
    "ServerStatus_ShutdownReason": ua.Variant(ua.LocalizedText("")),
    "ServerDiagnostics_EnabledFlag": ua.Variant(False),
    "ServerRedundancy_RedundancySupport": ua.Variant(ua.RedundancySupport.None_, _Type.Int32),
    "ServerCapabilities_ServerProfileArray": ua.Variant([_BINARY_TCP_PROFILE]),
    "ServerCapabilities_LocaleIdArray": ua.Variant(["en"]),
    "ServerCapabilities_SoftwareCertificates": ua.Variant([], _Type.ExtensionObject),
    "ServerCapabilities_MinSupportedSampleRate": ua.Variant(MIN_PUBLISHING_MS),
    "ServerCapabilities_MaxBrowseContinuationPoints": ua.Variant(MAX_CONTINUATION_POINTS, _Type.UInt16),
    "ServerCapabilities_MaxQueryContinuationPoints": ua.Variant(0, _Type.UInt16),  # 0 states no limit
    "ServerCapabilities_MaxHistoryContinuationPoints": ua.Variant(0, _Type.UInt16),
    "ServerCapabilities_MaxSubscriptions": ua.Variant(MAX_SUBSCRIPTIONS, _Type.UInt32),
    "ServerCapabilities_MaxMonitoredItemsQueueSize": ua.Variant(MAX_QUEUED_CHANGES, _Type.UInt32),
    **{f"ServerCapabilities_OperationLimits_MaxNodesPer{request}": _NODES_PER_REQUEST for request in _LIMITED_REQUESTS},
    "ServerCapabilities_OperationLimits_MaxMonitoredItemsPerCall": _NODES_PER_REQUEST,
}
# Mandatory nodes that are kept with all that is below them.
_KEPT = (
    "ServerStatus",
    "ServerDiagnostics",
    "ServerArray",
    "NamespaceArray",
    "ServiceLevel",
    "VendorServerInfo",
    "ServerCapabilities_ModellingRules",
    "ServerCapabilities_AggregateFunctions",
)
# Objects whose other children are optional, and describe what this server does not do.
_PRUNED = ("ServerCapabilities", "ServerCapabilities_OperationLimits", "ServerRedundancy")


async def describe_server(server: Server) -> None:
    """Give each mandatory variable its true value, and remove the optional nodes that nothing stands behind."""
    for name, value in _VALUES.items():
        await _node(server, name).write_value(value)
    await _switch_off_diagnostics(server)
    kept = {_node(server, name) for name in [*_VALUES, *_KEPT, *_PRUNED]}
    parents = [server.nodes.server, *(_node(server, name) for name in _PRUNED)]
    await _remove(server, [child for parent in parents for child in await parent.get_children() if child not in kept])


def _node(server: Server, name: str) -> Node:
    return server.get_node(getattr(ua.ObjectIds, f"Server_{name}"))


async def _switch_off_diagnostics(server: Server) -> None:
    """asyncua counts nothing. Its counters refuse to be read, since a zero would be untrue."""
    enabled = _node(server, "ServerDiagnostics_EnabledFlag")
    await enabled.set_writable(False)
    not_readable = ua.DataValue(StatusCode=ua.StatusCode(ua.StatusCodes.BadNotReadable))
    for node in await get_node_children(_node(server, "ServerDiagnostics")):
        if node != enabled and await node.read_node_class() == ua.NodeClass.Variable:
            await server.write_attribute_value(node.nodeid, not_readable)


async def _remove(server: Server, tops: list[Node]) -> None:
    """Remove nodes with all below them. asyncua's delete_nodes would search the whole address space for each one."""
    nodes = server.iserver.aspace
    removed = {node.nodeid for top in tops for node in await get_node_children(top)}
    for identifier in removed:
        del nodes[identifier]
    for node in map(nodes.get, nodes.keys()):
        assert node
        node.references = [reference for reference in node.references if reference.NodeId not in removed]
        node._forget_reference_index()
