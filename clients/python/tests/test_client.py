"""The control plane, against `lathe serve`."""

import subprocess

import pandas
import pytest
from conftest import PROMPT, ROWS, served

from lathe import BudgetSpent, Client, InvalidRequest, LatheError
from lathe.v1.cell_pb2 import GRADE_CORRECT
from lathe.v1.run_pb2 import STATE_COMPLETED


@pytest.fixture
def client(project):
    with served(project) as address, Client(address) as client:
        yield client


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

    run = client.wait(client.compare(job | {"methods": [{"strategy": "examples"}]}).id)
    (method,) = run.comparison.methods
    assert (run.state, method.over_baseline.gain) == (STATE_COMPLETED, 0.75)
    assert client.get_version(method.version).examples
    assert [it.id for it in client.runs()] == [run.id, experiment.id]
    with pytest.raises(LatheError, match="completed"):
        client.stop(run.id)


def test_a_spent_budget_is_raised_and_can_be_lifted(client, job):
    job["dataset"]["id"] = client.upload(pandas.DataFrame(ROWS).assign(due=pandas.NaT)).id
    run = client.evaluate(job | {"budget": {"max_calls": 10}})
    with pytest.raises(BudgetSpent, match="max_calls"):
        client.wait(run.id)
    assert client.wait(client.resume(run.id, max_calls=40).id).state == STATE_COMPLETED


def test_a_bad_job_is_refused_with_its_field(client, job):
    with pytest.raises(InvalidRequest, match="max_rounds"):
        client.optimize(job | {"search": {"max_rounds": 0}})
    with pytest.raises(InvalidRequest, match="serach"):
        client.optimize(job | {"serach": {}})


def test_tls_is_spoken_to_the_first_server_that_answers(project):
    certificate, key = project.folder / "tls.crt", project.folder / "tls.key"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=lathe -addext"
    names = "subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), names, "-keyout", key, "-out", certificate], check=True)
    with served(project, "--tls-cert", certificate, "--tls-key", key) as address:
        # The first is the same server, which hangs up on plain HTTP.
        with Client(f"http://{address}, https://{address}", ca_file=certificate) as client:
            assert client.upload(ROWS).rows == len(ROWS)
        with pytest.raises(InvalidRequest, match="no address"):
            Client(f"grpcs://{address}")


def test_a_token_leaves_the_machine_in_plain_text_only_if_that_is_allowed(monkeypatch):
    # A channel connects at its first call, and none is made.
    with pytest.raises(InvalidRequest, match="LATHE_ALLOW_PLAINTEXT"):
        Client("http://lathe.invalid:7600", "secret")
    Client("http://[::1]:7600, localhost:7600", "secret").close()
    monkeypatch.setenv("LATHE_ALLOW_PLAINTEXT", "true")
    Client("http://lathe.invalid:7600", "secret").close()
