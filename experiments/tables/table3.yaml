title: RankVR's ablation, after the paper's Table 3, and the parts of GSCP, at 50% noise
datasets:
  Shoes test, frozen CLIP ViT-B/32:
    args: --config experiments/shoes_rankvr.yaml --data.noise_ratio 0.5
    folder: shoes
    metrics: {Avg: test/avg, R@1: test/recall@1, R@10: test/recall@10, R@50: test/recall@50}
rows:
  RankVR: ""
  without L_rank: --model.losses.rank.init_args.weight 0
  without KCL: --model.losses.kcl.init_args.weight 0
  without both (RCL): --config experiments/methods/rcl.yaml
  KCL with the paper's even negatives: --model.losses.kcl.init_args.negatives even
  w fixed at 1: --model.weighers {}
  ι in place of δ: --model.weighers.gscp.init_args.signal iota
jobs: 4
