"""What an external optimiser is given, and what it is refused."""

import re
import sqlite3
import sys
from pathlib import Path

import pytest
from conftest import KEY, rule


def test_a_batch_that_overruns_the_quota_is_refused_whole_and_a_repeat_is_free(project):
    method = project.script("""
        session.evaluate(Candidate(), session.train, request_id="first")
        session.evaluate(Candidate(), session.train, request_id="first")
        with pytest.raises(LatheError, match="used for other rows"):
            session.evaluate(Candidate(), session.selection, request_id="first")
        with pytest.raises(QuotaSpent, match="16 rows do not fit the 14"):
            session.evaluate(Candidate({"prompt": "New. {{text}}"}), session.train)
        assert len(session.evaluate(Candidate(), ["train/0"] * 14)) == 14
        with pytest.raises(QuotaSpent):
            session.evaluate(Candidate(), ["train/0"])
        session.choose(Candidate())
    """)
    run = project.compare(method)
    search = project.search(run)
    assert (search["evaluations"], search["usage"]["calls"]) == (30, 16)
    assert run["methods"][0]["over_baseline"] == {
        "gain": 0,
        "low": 0,
        "high": 0,
        "verdict": "inconclusive",
    }


def test_test_rows_are_unknown_and_selection_rows_give_numbers_only(project):
    method = project.script("""
        for row in ["test/0", "all/0", "train/16", "0"]:
            with pytest.raises(InvalidRequest, match="there is no row"):
                session.evaluate(Candidate(), ["train/0", row])
        for row in ["test/0", "selection/0"]:
            with pytest.raises(InvalidRequest, match="use train/0 to train/15$"):
                session.rows([row])
            with pytest.raises(InvalidRequest, match="candidate.examples"):
                session.choose(Candidate(examples=[row]))

        hidden, shown = session.evaluate(Candidate(), ["selection/3", "train/5"], traces=True)
        assert [field.name for field, _ in hidden.ListFields()] == ["score"]
        (row,) = session.rows(["train/5"])
        assert dict(shown.fields) == dict(row.fields) and list(row.fields) == ["text"]
        assert shown.reply == "account" and row.expected in shown.feedback
        assert shown.score == (row.expected == "account")
        session.choose(Candidate())
    """)
    assert project.search(project.compare(method))["evaluations"] == 2


def test_a_candidate_that_is_oversized_or_shows_the_answer_is_refused_for_free(project):
    method = project.script("""
        for components, cause in [
            ({"prompt": "x" * 200_001}, "keep it to 200000"),
            ({"prompt": "x" * 5_000_000}, "too large"),
            ({"prompt": "{{text}} is {{label}}"}, "uses {{label}}"),
            ({"other": "text"}, "no component"),
        ]:
            with pytest.raises(InvalidRequest, match=cause):
                session.evaluate(Candidate(components), ["train/0"])
            with pytest.raises(InvalidRequest, match=cause):
                session.choose(Candidate(components))
        session.choose(Candidate())
    """)
    search = project.search(project.compare(method))
    assert (search["evaluations"], search["usage"]["calls"]) == (0, 0)


def test_a_failed_call_has_no_score_and_does_not_stop_the_search(project):
    answer = project.provider.script
    project.provider.script = lambda body: None if "Fail" in str(body) else answer(body)
    method = project.script("""
        (entry,) = session.evaluate(Candidate({"prompt": "Fail"}), ["train/0"], traces=True)
        assert not entry.HasField("score") and "failed" in entry.feedback
        with pytest.raises(LatheError, match="train/1 has failed twice"):
            session.score(Candidate({"prompt": "Fail"}), ["train/1"])
        session.choose(Candidate())
    """)
    project.compare(method)


def test_a_failed_call_fails_a_comparison_that_aborts_on_error(project):
    project.provider.script = lambda _: None
    project.job["experiment"] = {"abort_on_error": True}
    method = project.script("""
        session.evaluate(Candidate(), ["train/0"])
        session.choose(Candidate())
    """)
    run = project.compare(method, status=1)
    assert (run["reason"], project.provider.calls("apprentice")) == ("cell_failed", 1)


def test_requests_side_by_side_pay_once_for_the_rows_that_they_share(project):
    method = project.script("""
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor() as pool:
            spans = [session.train[start : start + 7] for start in range(4)]
            list(pool.map(lambda rows: session.score(Candidate(), rows), spans))
        session.choose(Candidate())
    """)
    search = project.search(project.compare(method))
    assert (search["evaluations"], search["usage"]["calls"]) == (28, 10)


def test_the_proxy_meters_what_it_passes_on_and_refuses_the_rest(project):
    project.job["optimizer"]["max_output_tokens"] = 100
    method = project.script(
        f"""
        import openai
        assert {KEY!r} not in str(os.environ)
        good = dict(model="master", messages=[dict(role="user", content="Hi")], max_tokens=100)

        def status(token=session.token, **changes):
            client = openai.OpenAI(base_url=session.base_url, api_key=token)
            try:
                client.chat.completions.create(**good | changes).choices[0].message.content
            except openai.APIStatusError as error:
                return error.status_code
            return 200

        assert status(token="guess") == 401
        for bad in [dict(model="apprentice"), dict(stream=True), dict(n=2), dict(messages=[]),
                    dict(max_tokens=101), dict(max_tokens=None)]:
            assert status(**bad) == 400, bad
        assert status(messages=[dict(role="user", content="x" * (4 << 20))]) == 413
        assert [status(), status(), status()] == [200, 200, 429]

        os.environ["LATHE_METHOD_TOKEN"] = "guess"
        with pytest.raises(LatheError, match="bearer token"):
            Session("intruder", "1")
        session.choose(Candidate(), spent_elsewhere=True)
        """,
        max_requests=2,
    )
    charge = project.compare(method)["methods"][0]["charge"]
    assert project.provider.calls("master") == 2
    assert (charge["calls"], charge["cost_usd"], charge["exact"]) == (2, 0.0004, False)


def test_the_proxy_passes_on_json_mode_and_reports_usage(project):
    method = project.script(
        """
        import openai
        client = openai.OpenAI(base_url=session.base_url, api_key=session.token)
        reply = client.chat.completions.create(
            model="master", messages=[dict(role="user", content="Some json")], max_tokens=100,
            response_format=dict(type="json_object"))
        assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (100, 110)
        session.choose(Candidate())
        """
    )
    project.compare(method)
    sent = [request for request in project.provider.requests if request["model"] == "master"]
    assert [request["response_format"] for request in sent] == [{"type": "json_object"}]


def test_a_method_is_not_restarted_when_its_optimizer_is_adapted_to(project):
    answer = project.provider.script
    project.provider.script = lambda body: None if "temperature" in body else answer(body)
    project.job["optimizer"]["temperature"] = 0.5
    method = project.script(
        """
        import openai
        open("started", "x")
        client = openai.OpenAI(base_url=session.base_url, api_key=session.token)
        for _ in range(3):
            client.chat.completions.create(
                model="master", messages=[dict(role="user", content="Hi")], max_tokens=100)
        session.choose(Candidate())
        """
    )
    assert "refuses a temperature" in str(project.compare(method)["warnings"])
    assert sum("temperature" in request for request in project.provider.requests) == 2


def test_a_method_that_dies_ends_with_the_cause_and_its_paid_work_is_kept(project):
    method = project.script("""
        session.evaluate(Candidate(), session.train)
        session.chat("Hi")
        if not os.path.exists("mended"):
            raise SystemExit("out of ideas")
        session.choose(Candidate())
    """)
    failed = project.compare(method, {"strategy": "examples"}, status=1)
    assert (failed["state"], failed["reason"]) == ("failed", "method_failed")
    assert "scripted" in failed["message"] and "out of ideas" in failed["message"]
    assert (failed["usage"]["calls"], len(failed["children"])) == (17, 1)

    (project.folder / "mended").touch()
    methods = {method["name"]: method for method in project.lathe("compare")["methods"]}
    assert (methods["scripted"]["charge"]["calls"], methods["scripted"]["charge"]["borrowed"]) == (
        17,
        17,
    )
    assert project.provider.calls("master") == 1


STATEFUL = """
    json.dump([session.task.state.decode(), session.task.quota_used], open("seen.json", "w"))
    session.evaluate(Candidate(), ["train/0"], request_id=os.urandom(8).hex())
    session.save(b"learnt")
    session.choose(Candidate())
"""


def seen(project):
    return (project.folder / "seen.json").read_text()


def test_state_and_used_quota_carry_over_only_on_request(project):
    project.compare(project.script(STATEFUL))
    project.compare(project.script(STATEFUL), flags=["--fresh"])
    assert seen(project) == '["", 0]'
    project.job["model"]["concurrency"] = 3
    run = project.compare(project.script(STATEFUL, resume="required"))
    assert seen(project) == '["learnt", 1]'
    assert project.search(run)["evaluations"] == 2


@pytest.mark.parametrize(
    "change",
    [
        {"model": {"name": "journeyman"}},
        {"model": {"temperature": 0.5}},
        {"optimizer": {"name": "other"}},
        {"dataset": {"seed": 1}},
    ],
    ids=str,
)
def test_a_changed_model_dispatch_or_split_never_restores_state(project, change):
    project.compare(project.script(STATEFUL))
    for table, keys in change.items():
        project.job.setdefault(table, {}).update(keys)
    refused = project.compare(project.script(STATEFUL, resume="required"), status=1)
    assert "no search has saved state" in refused["message"]
    project.compare(project.script(STATEFUL, resume="if_compatible"))
    assert seen(project) == '["", 0]'


def test_a_new_version_of_the_package_never_restores_state(project):
    method = project.script(STATEFUL, resume="if_compatible")
    project.compare(method)
    script = project.folder / "method.py"
    script.write_text(script.read_text().replace("'1'", "'2'"))
    project.compare(method, flags=["--fresh"])
    assert seen(project) == '["", 0]'


def test_a_judge_gives_figures_and_notes_and_a_changed_one_never_restores_state(project):
    verdict = {"tone": 1, "facts": 0.5, "notes": "Too curt."}
    (project.folder / "judge.py").write_text(f"import json; print(json.dumps({verdict}))")
    judge = {"name": "quality", "command": [sys.executable, "-S", "judge.py"], "revision": "1"}
    project.job["judge"] = [judge | {"dimensions": [{"name": "tone"}, {"name": "facts"}]}]
    method = project.script(
        """
        shown, hidden = session.evaluate(Candidate(), ["train/0", "selection/0"], traces=True)
        figures = {"quality": 0.75, "quality.tone": 1, "quality.facts": 0.5}
        assert (hidden.score, dict(hidden.judges)) == (0.75, figures)
        assert "Too curt." in shown.feedback and "Too curt." not in str(hidden)
        session.save(b"learnt")
        session.choose(Candidate())
        """
    )
    assert project.compare(method)["measure"] == "score"
    project.job["judge"][0]["revision"] = "2"
    refused = project.compare(method | {"resume": "required"}, status=1)
    assert "no search has saved state" in refused["message"]


def test_verify_names_the_entry_that_was_changed_in_the_database(project):
    run = project.compare(project.script(STATEFUL))
    with sqlite3.connect(project.folder / ".lathe/lathe.db") as db:
        db.execute("UPDATE search_log SET entry = replace(entry, 'train/0', 'train/1')")
        found = db.execute("SELECT sequence FROM search_log WHERE entry LIKE '%train/1%'")
        (altered,) = found.fetchone()
    (report,) = project.lathe("verify", run["id"], status=1)
    assert report["breach"] == f"entry {altered} has been altered"


def test_the_method_in_the_manual_runs(project):
    manual = (Path(__file__).parents[3] / "docs/compare.md").read_text()
    (project.folder / "climb.py").write_text(re.findall(r"```python\n(.*?)```", manual, re.S)[0])
    answer = project.provider.script
    project.provider.script = lambda it: rule("refund") if it["model"] == "master" else answer(it)
    run = project.compare({"name": "climber", "command": [sys.executable, "climb.py"]})
    assert run["methods"][0]["score"] == 0.5
