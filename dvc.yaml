stages:
  simulate:
    cmd: diagnose stage simulate --out data/simulation
    deps:
      - ${data_dir}
      - flows
      - src/diagnose
      - tasks
    params:
      - params.yaml:
    outs:
      - data/simulation/rounds
      - data/simulation/run.json
      - data/simulation/picks.png
      - data/simulation/metrics.csv:
          cache: false
    metrics:
      - data/simulation/summary.json:
          cache: false

plots:
  - Balanced accuracy:
      x: labeled
      y:
        data/simulation/metrics.csv: balanced_accuracy
  - ID picks:
      x: round
      y:
        data/simulation/metrics.csv: id_picks
