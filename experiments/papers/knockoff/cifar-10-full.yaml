# The paper's budget and training. It is for a cluster, and has not been run.
# For its network too: --set 'model={name: timm, architecture: resnet34, pretrained: true, size: 224}'
name: knockoff-cifar-10-full
data: cifar-10
model: resnet
training: {optimizer: sgd, lr: 0.01, momentum: 0.5, schedule: step, epochs: 100}
defenses:
  - none
  - {name: top-k, k: 2}
  - {name: rounding, digits: 1}
  - label-only
  - query-distances
threats:
  - name: stealing
    test_last: 10000
    pool: cifar-100
    attacks: [knockoff-random, knockoff-adaptive]
    budgets: [1000, 5000, 10000, 30000, 60000]
paper:
  title: Orekondy, Schiele and Fritz (2019)
  reduced: true
  departures:
    - The victim is of CIFAR-10, and the pool is CIFAR-100, not ImageNet.
    - Victim and copy are ResNet-18s trained from scratch, not pretrained ResNet-34s.
    - The rate falls tenfold after 50 and 75 epochs, not every 60.
    - The bandit has 100 flat labels and means over all queries, and picks 32 queries at a time.
