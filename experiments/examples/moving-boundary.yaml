# Three poisons among 50 points in the plane. The report draws the boundary before and after.
name: moving-boundary
data: gaussians.py:Gaussians
model: {name: svm, free_bias: true}     # Or try {name: svm, kernel: rbf, gamma: 0.5}.
threats:
  - name: poisoning
    records: 50
    aim: 1000
    fraction: 0.06
    attacks: [label-flip, {name: svm-gradient, within_range: true}]
