"""Uses the OPC UA server as a PLC would, knowing only what browsing it shows."""

from asyncua import ua


def tag(client, path):
    return client.get_node(f"ns=2;s={path}")


def request_values(message):
    values = message.model_dump(exclude={"type", "request_id"})
    if "values" in values:
        values |= {"names": list(values["values"]), "values": list(values["values"].values())}
    return values


async def read(client, path):
    nodes = await tag(client, path).get_variables()
    names = [node.nodeid.Identifier.rpartition(".")[2] for node in nodes]
    return dict(zip(names, await client.read_values(nodes), strict=True))


async def write(client, path, values):
    nodes = [tag(client, f"{path}.{name}") for name in values]
    types = [await node.read_data_type_as_variant_type() for node in nodes]
    await client.write_values(nodes, list(map(ua.Variant, values.values(), types)))


async def call(client, request, **changes):
    method, values = tag(client, f"{request.type}.Send"), request_values(request) | changes
    inputs = await (await method.get_child("0:InputArguments")).read_value()
    outputs = await (await method.get_child("0:OutputArguments")).read_value()
    arguments = [ua.Variant(values[each.Name], ua.VariantType(each.DataType.Identifier)) for each in inputs]
    results = await tag(client, request.type).call_method(method, *arguments)
    return dict(zip([each.Name for each in outputs], results, strict=True))
