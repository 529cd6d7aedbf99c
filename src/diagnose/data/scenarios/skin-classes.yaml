description: Three classes of HAM10000 dermatoscopy (Tschandl et al. 2018) among its other four, which are OOD.
classes: [akiec, bcc, mel]
id: {source: ham10000_28.npz, labels: [0, 1, 4], group: lesion}
start_per_class: 10
pool_per_class: 180
ood:
  - {source: ham10000_28.npz, labels: [2, 3, 5, 6]}
