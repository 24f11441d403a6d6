extends: scenes.yaml
title: The judge's weights against the other methods, on pairs
datasets:
  Flickr8k test:
    args: --config experiments/flickr8k_clip.yaml --trainer.callbacks [] --trainer.check_val_every_n_epoch 99
    folder: flickr8k
    metrics: {rSum: test/rsum}
rows:
  SSC: ""
  InfoNCE: --config experiments/methods/infonce.yaml
  RCL: --config experiments/methods/rcl.yaml
  TME (selection only): --config experiments/methods/tme.yaml --model.weighers.mixture.init_args.warmup_epochs 1
  RankVR: --config experiments/methods/rankvr.yaml
  RankVR+: --config experiments/methods/rankvr_plus.yaml
  RCL, both directions: --config experiments/methods/rcl.yaml --model.losses.rcl.init_args.symmetric true
  RankVR+, both directions: --config experiments/methods/rankvr_plus.yaml --model.losses.rcl.init_args.symmetric true
  SSC with the judge (default): --config experiments/methods/judge_weights.yaml
