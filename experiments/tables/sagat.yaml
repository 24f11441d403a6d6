title: SA-GAT's ablation, 2 epochs, without the judge
datasets:
  Flickr8k test, frozen CLIP ViT-B/32:
    args: --config experiments/flickr8k_sagat.yaml --model.weighers {} --trainer.max_epochs 2 --trainer.check_val_every_n_epoch 2
    folder: flickr8k
    metrics: {rSum: test/rsum, Text → image R@1: test/t2i_recall@1, Image → text R@1: test/i2t_recall@1}
rows:
  no graph: --model.graph null
  dense graph: --model.graph.top_k null --model.graph.threshold null
  top-K only: --model.graph.threshold null
  threshold only: --model.graph.top_k null
  both (SA-GAT): ""
  both, hinge with margin 0.2: "--model.losses '{hinge: {class_path: HardestHinge, init_args: {margin: 0.2}}}'"
  both, hinge with margin 0.05: "--model.losses '{hinge: {class_path: HardestHinge, init_args: {margin: 0.05}}}'"
seeds: [0]
jobs: 2
