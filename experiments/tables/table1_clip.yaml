extends: table1.yaml
title: Accuracy under noise on CIRR, FashionIQ and Shoes, with frozen CLIP ViT-B/32. This is not the paper's backbone
datasets:
  CIRR val:
    args: --config experiments/cirr_rankvr.yaml
    folder: cirr
    metrics: {Avg: val/avg, R@5: val/recall@5, Subset R@1: val/subset_recall@1}
    predict: true
    optional: true
  FashionIQ val:
    args: --config experiments/fashioniq_rankvr.yaml
    folder: fashion-iq
    metrics: {Avg: val/avg, R@10: val/recall@10, R@50: val/recall@50}
    optional: true
  Shoes test:
    args: --config experiments/shoes_rankvr.yaml
    folder: shoes
    metrics: {Avg: test/avg, R@1: test/recall@1, R@10: test/recall@10, R@50: test/recall@50}
    optional: true
jobs: 2
