title: RankVR's ablation, after the paper's Table 3, and the parts of GSCP, at 50% noise
datasets:
  Colourways test:
    args: --config experiments/triplets.yaml --config experiments/methods/rankvr.yaml --data.noise_ratio 0.5
    folder: colourways
    metrics: {R@1: test/recall@1, R@5: test/recall@5}
rows:
  RankVR: ""
  without L_rank: --model.losses.rank.init_args.weight 0
  without KCL: --model.losses.kcl.init_args.weight 0
  w fixed at 1: --model.weighers {}
  ι in place of δ: --model.weighers.gscp.init_args.signal iota
jobs: 4
