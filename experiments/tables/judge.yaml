extends: scenes.yaml
title: The judge's weights against the other methods, on triplets
datasets:
  Scenes test:
    args: --config experiments/scenes_rankvr.yaml --trainer.callbacks [] --trainer.check_val_every_n_epoch 99
    folder: scenes
    metrics: {R@1: test/recall@1}
  Shoes test:
    args: --config experiments/shoes_rankvr.yaml --trainer.callbacks [] --trainer.check_val_every_n_epoch 99
    folder: shoes
    metrics: {Avg: test/avg}
rows:
  InfoNCE: --config experiments/methods/infonce.yaml
  RCL: --config experiments/methods/rcl.yaml
  TME (selection only): --config experiments/methods/tme.yaml
  RankVR: --config experiments/methods/rankvr.yaml
  RankVR+: --config experiments/methods/rankvr_plus.yaml
  RankVR's losses with the judge (default): --config experiments/methods/judge.yaml
