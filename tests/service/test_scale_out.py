import pytest

from diagnose.flows.simulate import simulate
from diagnose.flows.study import study
from diagnose.jobs import Machine, Simulation, Study
from diagnose.learning.encoders import features
from diagnose.service.connection import free_port
from helpers import PROBE, SCRATCH, start, tree, wait_until

pytestmark = pytest.mark.usefixtures("prefect_server")


@pytest.fixture
def cluster(tmp_path):
    address, quiet = f"tcp://127.0.0.1:{free_port()}", ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    processes = [start("dask", "scheduler", "--host", address, *quiet)]
    alone = {"PREFECT_API_URL": None}
    processes += [
        start("dask", "worker", address, "--host", "127.0.0.1", "--nthreads", 1, "--no-nanny", *quiet, **alone)
        for _ in range(2)
    ]
    for worker in processes[1:]:
        assert any("Registered to" in line for line in worker.stdout)
    yield address, processes[1:]
    for process in processes:
        process.kill()
        process.wait()


def test_dask_gives_the_serial_results_though_a_worker_is_killed(cluster, scenario, tmp_path, monkeypatch):
    from concurrent.futures import ThreadPoolExecutor

    address, workers = cluster
    machines = {
        name: Machine(cache_dir=tmp_path / f"{name}-cache", jobs=1, dask=dask)
        for name, dask in (("dask", address), ("serial", None))
    }
    job = Study(
        scenarios=[str(scenario)],
        strategies=["logdetcmi", "badge"],
        seeds=2,
        rounds=3,
        budget=5,
        data_dir=tmp_path,
        learner=SCRATCH,
    )

    def kill_one():
        wait_until(lambda: len(list(tmp_path.glob("dask-cache/results/select-*"))) >= 2, pause=0.01)
        workers[0].kill()
        return len(list(tmp_path.glob("dask/runs/*/*/*/run.json")))

    with ThreadPoolExecutor() as threads:
        finished_at_the_kill = threads.submit(kill_one)
        for name, machine in machines.items():
            study(job, tmp_path / name, machine, report=False)
    assert finished_at_the_kill.result() < 4
    assert tree(tmp_path / "dask") == tree(tmp_path / "serial")

    here, original = [], features.run_batches
    monkeypatch.setattr(
        features, "run_batches", lambda f, i, ids, *rest: here.append(len(ids)) or original(f, i, ids, *rest)
    )
    for name, machine in machines.items():
        simulate(
            Simulation(scenario=str(scenario), data_dir=tmp_path, rounds=2, learner=PROBE), tmp_path / name, machine
        )
    assert here == [30, 159, 30]  # with Dask, only the test set's features are computed in this process
    assert tree(tmp_path / "dask/rounds") == tree(tmp_path / "serial/rounds")
