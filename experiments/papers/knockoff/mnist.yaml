name: knockoff-mnist
data: mnist
model: {name: cnn, channels: [16, 32]}
training: {lr: 0.003, schedule: cosine, epochs: 3}
defenses:
  - none
  - {name: top-k, k: 2}
  - {name: rounding, digits: 1}
  - label-only
  - query-distances
threats:
  - name: stealing
    test_last: 10000
    pool: cifar-10
    attacks: [knockoff-random, knockoff-adaptive]
    budgets: [500, 2000, 8000]
    copy_training: {lr: 0.006, schedule: linear, warmup: 0.3, epochs: 4}
    least_steps: 300
paper:
  title: Orekondy, Schiele and Fritz (2019)
  reduced: true
  figures:
    - {metric: test_accuracy, value: 0.784, where: {defense: none}, source: "Caltech-256, by the authors' README"}
    - metric: copy_accuracy
      value: 0.76
      where: {defense: none, attack: knockoff-random, budget: 8000}
      source: Caltech-256 with 60,000 queries, by the authors' README
  departures:
    - The victim is of MNIST, and the pool is CIFAR-10 in grey, not ImageNet.
    - Victim and copy are small CNNs trained from scratch, not pretrained ResNet-34s.
    - At most 8,000 queries, not 60,000.
    - The copy trains with Adam for 4 epochs or 300 steps, not with SGD for 100 epochs or more.
    - The bandit has ten flat labels and means over all queries, and picks 32 queries at a time.
