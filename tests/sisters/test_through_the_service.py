import asyncio

import asyncua
import pytest

from platevision.core.messages import ModelRequest, Refused
from platevision.edge.service.config import ServiceConfig
from platevision.edge.service.service import Service
from platevision.models.tabular.predictor import TableModel
from platevision.simulator.level2 import connect
from platevision.tables.reading import read_table
from tests.links.opcua_client import call
from tests.service import plant


def first_row(name, trained):
    """A request, and the outputs that `predict` gives for the same row."""
    model, table = TableModel.load(trained.model), read_table(trained.table)
    numbers = [name for name in model.inputs if name not in model.details.categories]
    values = dict(zip(numbers, table.numbers(numbers)[0].tolist(), strict=True))
    values |= {f"{name}={table.text(name)[0].lower()}": 1.0 for name in model.details.categories}
    columns = model.predict_table(table)
    return ModelRequest(model=name, values=values), {output: columns[output][0] for output in model.outputs}


def test_both_models_answer_over_json_telegrams_and_opc_ua(tmp_path, flatness, oxygen):
    links = {"tcp": {"json_port": 0, "telegram_port": 0}, "opcua": {"port": 0}}
    sisters = {"flatness": str(flatness.model), "oxygen": str(oxygen.model)}
    config = ServiceConfig.load(plant.write_config(tmp_path, links=links, sisters=sisters))
    coil, heat = first_row("flatness", flatness), first_row("oxygen", oxygen)

    async def story():
        async with Service(config) as service:
            ports = {link.name: link.port for link in service.links}
            async with (
                connect(ports["json"]) as json_lines,
                connect(ports["telegram"], telegrams=True) as telegrams,
                asyncua.Client(f"opc.tcp://127.0.0.1:{ports['opcua']}", timeout=plant.PATIENCE_S) as opcua,
            ):
                for request, expected in (coil, heat):
                    for level2 in (json_lines, telegrams):
                        reply = await level2.request(request)
                        assert reply.in_range and reply.values == pytest.approx(expected, rel=1e-4, abs=1e-3)
                    reply = await call(opcua, request)
                    assert dict(zip(reply["names"], reply["values"], strict=True)) == pytest.approx(expected, abs=1e-4)

                async def ask(values):
                    return await json_lines.request(ModelRequest(model="oxygen", values=values))

                usual = heat[0].values
                unusual = await ask(usual | {"scrap_t": 85})
                assert not unusual.in_range and "scrap_t" in unusual.reason
                in_kilograms, incomplete = await ask(usual | {"scrap_t": 45_000}), await ask({"scrap_t": 45})
                assert isinstance(in_kilograms, Refused) and "far outside the training range" in in_kilograms.reason
                assert isinstance(incomplete, Refused) and "no number for hot_metal_t" in incomplete.reason
                assert (await ask(usual | {"scrap_t": "45"})).reason == "no number for scrap_t"

                async def ask_with(grade):
                    numbers = {name: value for name, value in coil[0].values.items() if "=" not in name}
                    return await json_lines.request(ModelRequest(model="flatness", values=numbers | grade))

                grade = read_table(flatness.table).text("grade")[0]
                for same in ({"grade": f" {grade.lower()} "}, {f"grade={grade}": 1, "grade=other": 0}):
                    assert (await ask_with(same)).values == coil[1]
                unseen = await ask_with({"grade": "X70"})
                assert not unseen.in_range and "rare or absent in training: grade" in unseen.reason
                assert (await ask_with({})).reason == "no category for grade"
                assert (await ask_with({"grade": "Q235", "grade=Q355": 1})).reason == "grade has 2 categories; send one"

    asyncio.run(asyncio.wait_for(story(), plant.PATIENCE_S))
