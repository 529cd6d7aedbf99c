"""No run is refused or lost while the server is busy, on either database."""

import json
import os
import sys
from contextlib import nullcontext
from unittest.mock import patch

import pytest

from diagnose import UserError
from diagnose.cli.doctor.checks import check_server
from diagnose.service.connection import free_port
from diagnose.service.database import postgresql_url
from helpers import ROOT, run
from serving import Served, postgresql


@pytest.mark.server
@pytest.mark.parametrize("database", [nullcontext, postgresql], ids=["sqlite", "postgresql"])
def test_forms_and_a_schedule_get_through_a_study(database):
    short = "--submissions", 50, "--fires", 2, "--every", 12, "--rounds", 1, "--no-drain", "--patience", 400
    with database() as address:
        result = run(
            sys.executable, ROOT / "benchmarks/service_load.py", *short, *["--database", address] * bool(address)
        )
        if address:
            with pytest.raises(UserError, match=r"prefect:\*\*\*@.*password authentication failed"):
                postgresql_url(address.replace("s3cr", "wrong"))
            tables = run("psql", address, "-Atc", "select count(*) from flow_run").stdout
            assert int(tables) > 50
    figures = json.loads(result.stdout)
    assert (figures["accepted"], figures["fires_completed"], figures["server_errors"]) == (50, 2, 0), result.stderr
    assert figures["studies"]["finished"] and figures["tasks"] > 100


@pytest.mark.server
def test_a_database_that_goes_away_is_reported_and_may_come_back(tmp_path):
    def next_line_about_it():
        return next(line for line in served.process.stdout if line.startswith("The database"))

    with postgresql() as address:
        served = Served(tmp_path, "--database", address, "--no-worker")
        other = address.replace("/postgres?", "/template1?")
        run("psql", other, "-c", "alter database postgres allow_connections false")
        run("psql", other, "-c", "select pg_terminate_backend(pid) from pg_stat_activity where datname = 'postgres'")
        assert "does not answer" in next_line_about_it()
        with patch.dict(os.environ, DIAGNOSE_HOME=str(tmp_path)):
            assert check_server().status == "fault"
        run("psql", other, "-c", "alter database postgres allow_connections true")
        assert "is back" in next_line_about_it()
        assert served.launch("demo")
        served.stop()


@pytest.mark.parametrize(
    "address, message",
    [
        ("mysql://me@localhost/prefect", "must be a PostgreSQL address"),
        ("prefect.db", "must be a PostgreSQL address"),
        (f"postgres://me:secret@127.0.0.1:{free_port()}/prefect", "Cannot use the database"),
    ],
    ids=["mysql", "file", "silent"],
)
def test_a_wrong_address_is_named_without_its_password(address, message):
    with pytest.raises(UserError, match=message) as raised:
        postgresql_url(address)
    assert "secret" not in str(raised.value)
