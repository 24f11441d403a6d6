title: TASK-former's ablation on Scenes, with synthetic sketches
datasets:
  Scenes test, heads on frozen CLIP ViT-B/32:
    args: --config experiments/scenes_taskformer.yaml
    folder: scenes
    metrics: {Sketch + text R@1: test/recall@1, R@5: test/recall@5, Text R@1: test/text_only_recall@1, Sketch R@1: test/sketch_only_recall@1}
rows:
  untrained: ""
  L_e: --model.losses.labels.init_args.weight 0 --model.losses.caption.init_args.weight 0
  L_e + L_c: --model.losses.caption.init_args.weight 0
  L_e + L_c + L_d: ""
  all three, maximum: --model.fusion max
  all three, concatenation: --model.fusion concat
untrained: [untrained]
jobs: 4
