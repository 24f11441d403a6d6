extends: scenes.yaml
title: Size and speed, after the paper's Table 2
datasets:
  Colourways, frozen CLIP ViT-B/32, warm cache:
    args: --config experiments/triplets.yaml --choose false --data.noise_ratio 0.2 --trainer.max_epochs 4
    folder: colourways
    metrics:
      Training rows/s: train_rows_per_second
      Queries/s: queries_per_second
      Parameters (M): million_parameters
      Trained (M): million_trained_parameters
columns: {}
seeds: [0]
jobs: 1
notes:
  - Queries/s covers composing the queries, embedding the gallery and ranking, from cached tower features.
