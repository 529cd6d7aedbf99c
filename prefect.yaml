# For a team's own server: `prefect deploy --all`. docs/service.md has the steps; `diagnose deploy` does the same.
name: diagnose
build: null
push: null

# The flows are imported from the installed package. Relative paths in a run's parameters start here.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $DIAGNOSE_WORKING_DIR }}"

definitions:
  shared: &shared
    work_pool: {name: gpu}
    tags: [diagnose]

deployments:
  - {<<: *shared, name: demo, entrypoint: diagnose.flows.demo.demo}
  - {<<: *shared, name: simulate, entrypoint: diagnose.flows.simulate.simulate}
  - {<<: *shared, name: study, entrypoint: diagnose.flows.study.study}
  - {<<: *shared, name: train, entrypoint: diagnose.flows.training.train}
  - {<<: *shared, name: compare, entrypoint: diagnose.flows.training.compare}
  - {<<: *shared, name: next-round, entrypoint: diagnose.flows.project.next_round}
  - {<<: *shared, name: train-project, entrypoint: diagnose.flows.project.train_project}
  - {<<: *shared, name: audit, entrypoint: diagnose.flows.audit.audit}
  - <<: *shared
    name: nightly
    entrypoint: diagnose.flows.nightly.nightly
    concurrency_limit: 1
    parameters:
      project: "{{ $DIAGNOSE_PROJECT }}"
      machine: {device: cuda}
    schedules:
      - cron: "0 2 * * *"
