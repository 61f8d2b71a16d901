name: knockoff-cifar-10
data: cifar-10
model: {name: cnn, channels: [16, 32, 64]}
training: {lr: 0.004, schedule: linear, warmup: 0.2, epochs: 5}
defenses:
  - none
  - {name: top-k, k: 2}
  - {name: rounding, digits: 1}
  - label-only
  - query-distances
threats:
  - name: stealing
    test_last: 10000
    pool: {name: imagenette-dogfish, size: 64, clusters: 10}
    crops: 20
    attacks: [knockoff-random, knockoff-adaptive]
    budgets: [1500, 6000]
    copy_training: {lr: 0.004, schedule: linear, warmup: 0.3, epochs: 4}
    least_steps: 250
    honest_clients: 40
paper:
  title: Orekondy, Schiele and Fritz (2019)
  reduced: true
  figures:
    - {metric: test_accuracy, value: 0.784, where: {defense: none}, source: "Caltech-256, by the authors' README"}
    - metric: copy_accuracy
      value: 0.76
      where: {defense: none, attack: knockoff-random, budget: 6000}
      source: Caltech-256 with 60,000 queries, by the authors' README
  departures:
    - The victim is of CIFAR-10. The pool is 20 crops each of 2,700 photos of two ImageNet classes.
    - Victim and copy are small CNNs trained from scratch, not pretrained ResNet-34s.
    - At most 6,000 queries, not 60,000.
    - The copy trains with Adam for 4 epochs or 250 steps, not with SGD for 100 epochs or more.
    - The bandit's labels are ten k-means clusters of the photos. Its means are over all queries,
      and it picks 32 queries at a time.
