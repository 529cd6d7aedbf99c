# Settings of `dvc repro`. docs/reference.md lists every key.
version: 1

# A built-in scenario, or a YAML file in data_dir, which DVC watches.
scenario: phantom
strategy: logdetcmi
seed: 0
rounds: 3
budget: 20
data_dir: data/sources
download: false
on_validation: false

learner:
  name: scratch
  encoder: small # for scratch: small or resnet18. For the other learners: small or any timm model.
  input_size: null
  learning_rate: null
  epochs: null

final_learner: null # such as finetune: trains the last round's model

selection:
  embedding: gradients
  similarity: cosine
  eta: 1.0
  nu: 1.0
  ridge: 1.0
  optimizer: exact
  engine: torch

# The study's matrix. It shares the settings above, but for the scenario, the strategy and the seed.
study:
  scenarios: [phantom]
  strategies: [logdetcmi, random]
  seeds: 2
  first_seed: 0

# Variance-Aware Training against other methods. A data file belongs in data_dir, which DVC watches.
comparison:
  data: phantom
  methods: [baseline, control, vat]
  budgets: [24]
  seeds: 2
  lambdas: [0.01]
  regimen:
    task: classification
    encoder: resnet18-small
    steps: 60
    augment: [crop, tilt, gamma]

machine:
  device: auto
