"""No run is refused or lost while the server is busy, on either database."""

import json
import sys
from contextlib import nullcontext

import pytest

from diagnose import UserError
from diagnose.service.connection import free_port
from diagnose.service.database import postgresql_url
from helpers import ROOT, run
from serving import postgresql


@pytest.mark.server
@pytest.mark.parametrize("database", [nullcontext, postgresql], ids=["sqlite", "postgresql"])
def test_forms_and_a_schedule_get_through_a_study(database):
    short = "--submissions", 50, "--fires", 2, "--every", 12, "--no-drain", "--patience", 400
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
    assert figures["studies"]["finished"] and figures["tasks"] > 200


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
