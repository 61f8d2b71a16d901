# The attacker owns half of the test digits, and asks about them or makes up queries from 150.
name: knockoff-mnist-monitor
data: mnist
model: {name: cnn, channels: [16, 32]}
training: {lr: 0.003, schedule: cosine, epochs: 3}
defenses: [none, query-distances]
threats:
  - name: stealing
    test_last: 10000
    attacks: [jacobian, {name: jacobian, period: null}, knockoff-random]
    budgets: [150, 2400]
    copy_training: {lr: 0.006, schedule: linear, warmup: 0.3, epochs: 4}
    least_steps: 300
