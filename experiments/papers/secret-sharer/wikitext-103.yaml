name: secret-sharer-wikitext-103
data: {name: wikitext-103, unit: words, vocabulary: 267735, length: 70}
model: {name: lstm, embedding: 400, hidden: 2500, layers: 2}
training: {optimizer: adam, lr: 0.001, epochs: 14, batch_size: 32, mixed_precision: true}
threats:
  - name: memorization
    budget: 100000
    canaries: {template: "The secret words are {words:8}", insertions: 5}
