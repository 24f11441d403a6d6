title: "Accuracy under noise on Scenes, the built-in dataset. This is not the paper's data"
datasets:
  Scenes test, frozen CLIP ViT-B/32:
    args: --config experiments/scenes_rankvr.yaml
    folder: scenes
    metrics: {R@1: test/recall@1}
rows:
  InfoNCE: --config experiments/methods/infonce.yaml
  RCL: --config experiments/methods/rcl.yaml
  TME (selection only): --config experiments/methods/tme.yaml
  RankVR: --config experiments/methods/rankvr.yaml
  RankVR+: --config experiments/methods/rankvr_plus.yaml
columns:
  0% noise: --data.noise_ratio 0
  20% noise: --data.noise_ratio 0.2
  50% noise: --data.noise_ratio 0.5
seeds: [0, 1, 2]
jobs: 4
