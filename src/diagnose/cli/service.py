"""Commands that run the product as a service."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import ValidationError
from typer import Argument, Option, Typer

from diagnose.base.access import is_loopback
from diagnose.base.errors import UserError
from diagnose.cli import options
from diagnose.cli.output import say, showing_progress
from diagnose.imaging.archives.archive import as_place
from diagnose.jobs import Machine, Service
from diagnose.project.folder import ProjectFolder
from diagnose.service.connection import ServiceAddress, find_server, publish_address

commands = Typer(rich_markup_mode=None)

DATABASE = "DIAGNOSE_DATABASE"
Scheduled = Annotated[str | None, Argument(metavar="[PROJECT]", help="A project, or its git remote, to run nightly.")]
Images = Annotated[str | None, Option(help="Where the project's images are on the worker, or a DICOMweb address.")]
Pool = Annotated[str, Option(help="The work pool. It runs one flow at a time.")]
Cron = Annotated[str | None, Option(help="When the nightly run fires; 0 2 * * * by default.")]
Timezone = Annotated[str | None, Option(help="Of --cron, such as Europe/Vienna; UTC by default.")]
Every = Annotated[float | None, Option(metavar="SECONDS", help="Fire at this interval instead.")]
Notify = Annotated[
    str | None,
    Option(metavar="TYPE/NAME", help="A notification block to tell of failed nights and new batches, or none."),
]
Database = Annotated[
    str | None,
    Option(metavar="ADDRESS", envvar=DATABASE, help="postgresql://USER:PASSWORD@HOST/NAME; SQLite by default."),
]


@commands.command()
def serve(
    project: Scheduled = None,
    *,
    host: Annotated[str, Option(help="Beyond loopback, --auth is required.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 4200,
    auth: Annotated[
        str | None, Option(metavar="USER:PASSWORD", envvar="PREFECT_SERVER_API_AUTH_STRING", help="Protects the API.")
    ] = None,
    database: Database = None,
    with_worker: Annotated[bool, Option("--worker/--no-worker", help="Run a worker on this machine.")] = True,
    images: Images = None,
    pool: Pool = "gpu",
    cron: Cron = None,
    timezone: Timezone = None,
    every: Every = None,
    notify: Notify = None,
    device: options.Device = None,
    cache_dir: options.CacheDir = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Start a Prefect server with its UI, the deployments and a worker. Other commands then use it."""
    from diagnose.service.supervisor import Supervisor, log_folder, only_server

    if not is_loopback(host) and not auth:
        raise UserError(
            "Whoever reaches this server can run code on the worker. Beyond loopback, set --auth USER:PASSWORD."
        )
    service = _service(project, images, pool=pool, cron=cron, timezone=timezone, every=every, notify=notify)
    machine = options.machine(device, cache_dir, weights_dir)
    if with_worker and machine.device.startswith("cuda"):
        from diagnose.base.devices import resolve_device

        resolve_device(machine.device)
    os.environ.pop(DATABASE, None)  # the password is for the server, and not for the runs
    with only_server(), Supervisor() as supervisor:
        with showing_progress():
            address = supervisor.start_server(host, port, auth, database)
            _, nights = _register(service, machine)
            if with_worker:
                supervisor.start_worker(pool)
        publish_address(ServiceAddress(api_url=f"{address}/api", auth=auth))
        say(f"Prefect UI: {address}\nLogs are in {log_folder()}. Press Ctrl-C to stop.\n{nights}")
        with showing_progress("Serving"):
            supervisor.watch()
    say("Stopped.")


@commands.command()
def deploy(
    project: Scheduled = None,
    *,
    images: Images = None,
    pool: Pool = "gpu",
    cron: Cron = None,
    timezone: Timezone = None,
    every: Every = None,
    notify: Notify = None,
    working_dir: Annotated[Path | None, Option(help="Where runs start on the worker; this folder by default.")] = None,
    device: options.Device = None,
    cache_dir: options.CacheDir = None,
    weights_dir: options.WeightsDir = None,
) -> None:
    """Register the work pool and the deployments on a server that is running already."""
    service = _service(project, images, pool=pool, cron=cron, timezone=timezone, every=every, notify=notify)
    if working_dir:
        service = service.changed(working_dir=working_dir, working_dir_is_default=False)
    _require_server()
    names, nights = _register(service, options.machine(device, cache_dir, weights_dir))
    say(f"Deployed: {', '.join(names)}\n{nights}")


@commands.command()
def worker(pool: Pool = "gpu") -> None:
    """Run the pool's flows on this machine, for the server at PREFECT_API_URL."""
    from diagnose.service.supervisor import Supervisor, log_folder

    _require_server()
    with Supervisor() as supervisor, showing_progress("Working"):
        supervisor.start_worker(pool)
        say(f"Working for the pool {pool}. Logs are in {log_folder()}. Press Ctrl-C to stop.")
        supervisor.watch()


def _service(project: str | None, images: str | None, **settings: object) -> Service:
    """Returns the service's settings, with paths that hold wherever a run starts."""
    if project and ":" not in project:  # a folder, and no address of a git remote
        is_bare_repository = Path(project, "HEAD").exists()
        project = str(Path(project).resolve() if is_bare_repository else ProjectFolder(Path(project)).root)
    place = images and as_place(images)
    if isinstance(place, Path):
        place = place.absolute()
    service = Service(working_dir=Path.cwd(), working_dir_is_default=True)
    return service.changed(project=project, images=place, **settings)


def _register(service: Service, machine: Machine) -> tuple[list[str], str]:
    """Returns the deployments' names, and when the nightly runs fire."""
    from diagnose.flows import deployments

    try:
        names = deployments.deploy(service, machine)
    except ValidationError as error:  # Prefect checks the schedule and the pool's name
        raise UserError(
            f"Prefect refused the deployment. {error.errors()[0]['msg'].removeprefix('Value error, ')}"
        ) from None
    return names, "\n".join(deployments.describe_nights())


def _require_server() -> None:
    if not find_server():
        raise UserError("No Prefect server is known. Set PREFECT_API_URL, or start `diagnose serve`.")
