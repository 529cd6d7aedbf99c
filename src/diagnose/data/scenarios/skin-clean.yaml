description: HAM10000 dermatoscopy (Tschandl et al. 2018), with no OOD in the pool.
classes: [akiec, bcc, bkl, df, mel, nv, vasc]
id: {source: ham10000_28.npz, group: lesion}
start_per_class: 10
pool_per_class: 400
