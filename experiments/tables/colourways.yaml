extends: scenes.yaml
title: Accuracy under noise on Colourways. This is not the paper's data
datasets:
  Colourways test, frozen CLIP ViT-B/32:
    args: --config experiments/triplets.yaml --choose false --trainer.max_epochs 15
    folder: colourways
    metrics: {R@1: test/recall@1}
