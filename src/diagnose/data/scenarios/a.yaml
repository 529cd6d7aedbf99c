description: The paper's scenario A, unrelated images. DermaMNIST among CIFAR-10 photographs.
classes: [akiec, bcc, bkl, df, mel, nv, vasc]
id: {source: dermamnist}
start_per_class: 20
pool_per_class: 180
ood:
  - {source: cifar10, count: 5000}
