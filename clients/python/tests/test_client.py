"""The control plane, against `lathe serve`."""

import socket

import pytest
from conftest import PROMPT, ROWS

from lathe import Client, InvalidRequest, LatheError
from lathe.v1.cell_pb2 import GRADE_CORRECT
from lathe.v1.run_pb2 import STATE_COMPLETED


@pytest.fixture
def client(project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with project.spawn("serve", "--listen", address) as server, Client(address) as client:
        yield client
        server.terminate()


@pytest.fixture
def job(client, provider):
    return {
        "name": "tickets",
        "dataset": {"id": client.upload(ROWS).id, "expected": "label"},
        "prompt": {"text": PROMPT},
        "model": {"name": "apprentice", "base_url": provider.url},
    }


def test_runs_are_started_followed_and_read(client, job):
    experiment = client.wait(client.evaluate(job).id)
    assert sum(cell.grade == GRADE_CORRECT for cell in client.cells(experiment.id)) == 10

    run = client.wait(client.compare(job | {"methods": [{"strategy": "STRATEGY_EXAMPLES"}]}).id)
    (method,) = run.comparison.methods
    assert (run.state, method.over_baseline.gain) == (STATE_COMPLETED, 0.75)
    assert client.version(method.version).examples
    assert [it.id for it in client.runs()] == [run.id, experiment.id]
    with pytest.raises(LatheError, match="completed"):
        client.stop(run.id)


def test_a_bad_job_is_refused_with_its_field(client, job):
    with pytest.raises(InvalidRequest, match="max_rounds"):
        client.optimize(job | {"search": {"max_rounds": 0}})
    with pytest.raises(InvalidRequest, match="serach"):
        client.optimize(job | {"serach": {}})
