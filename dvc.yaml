stages:
  simulate:
    cmd: diagnose stage simulate --out data/simulation
    deps: &inputs
      - ${data_dir}
      - flows
      - src/diagnose
      - tasks
    params: [scenario, strategy, seed, rounds, budget, on_validation, learner, final_learner, selection]
    outs:
      - data/simulation/rounds
      - data/simulation/run.json
      - data/simulation/picks.png
      - data/simulation/report.html
      - data/simulation/metrics.csv: {cache: false}
    metrics:
      - data/simulation/summary.json: {cache: false}

  study:
    matrix:
      scenario: ${study.scenarios}
      strategy: ${study.strategies}
    cmd: diagnose stage study "${item.scenario}" ${item.strategy} --out "data/study/${item.scenario}-${item.strategy}"
    deps: *inputs
    params: [study.seeds, study.first_seed, rounds, budget, on_validation, learner, final_learner, selection]
    outs:
      - data/study/${item.scenario}-${item.strategy}

  report:
    cmd: diagnose stage report data/study --out data/report
    deps:
      - data/study
      - src/diagnose/reports
    params: [study]
    outs:
      - data/report/report.html
      - data/report/runs.csv
      - data/report/summary.csv
    metrics:
      - data/report/scores.json: {cache: false}

  compare:
    cmd: diagnose stage compare --out data/comparison
    deps: *inputs
    params: [comparison]
    outs:
      - data/comparison/runs
      - data/comparison/report.html
      - data/comparison/runs.csv
      - data/comparison/summary.csv
    metrics:
      - data/comparison/scores.json: {cache: false}

plots:
  - Balanced accuracy:
      x: labeled
      y:
        data/simulation/metrics.csv: balanced_accuracy
  - ID picks:
      x: round
      y:
        data/simulation/metrics.csv: id_picks
