description: Stand-in for scenario D. HAM10000 dermatoscopy (Tschandl et al. 2018), with the Queensland site as the target.
classes: [bcc, bkl, mel, nv]
id: {source: ham10000_28.npz, labels: [1, 2, 4, 5], where: {center: 2}, group: lesion}
off_target: {source: ham10000_28.npz, labels: [1, 2, 4, 5], where: {center: [0, 1, 3]}}
query: {per_class: 5}
start_per_class: 20
pool_per_class: 60
