description: Stand-in for scenario A. HAM10000 dermatoscopy (Tschandl et al. 2018) among CIFAR-10 photographs (Krizhevsky et al. 2009).
classes: [akiec, bcc, bkl, df, mel, nv, vasc]
id: {source: ham10000_28.npz, group: lesion}
start_per_class: 20
pool_per_class: 180
ood:
  - {source: cifar10_28.npz, count: 5000}
